// See processor.h.
#include "allocators/calls.h"
#include "allocators/processor.h"

#ifdef __aarch64__
enum { BRANCH = 0x14000000, DISTANCE_MASK = 0x03ffffff };

uint64_t jump_code(uintptr_t from, uintptr_t to) { return BRANCH | ((to - from) >> 2 & DISTANCE_MASK); }

uintptr_t jump_target(uintptr_t from) {
    uint32_t word = *(uint32_t *)from;
    return (word & ~DISTANCE_MASK) == BRANCH ? from + ((int32_t)(word << 6) >> 4) : 0;
}

bool can_keep_registers(void) { return true; }

// x16 holds the entry; it and x17 belong to whatever stands between a caller and a function.
// From sp up: a copy of eight words of arguments, the vector registers, the call, and the frame record.
__asm__(".set .Lvectors, 64\n"
        ".set .Lcall, .Lvectors + 512\n"
        ".set .Lframe_bytes, .Lcall + " CALL_BYTES "\n"
        ".set .Lcaller, " CALL_CALLER "\n"
        ".set .Lentry, " CALL_ENTRY "\n"
        ".set .Loriginal, " ENTRY_ORIGINAL "\n"
        ".set .Ltraits, " ENTRY_TRAITS "\n"
        ".macro pair move, kind, bytes, base, first, second\n"
        "  \\move \\kind\\first, \\kind\\second, [\\base, #\\first * \\bytes]\n"
        ".endm\n"
        ".macro sixteen move, kind, bytes, base\n"
        "  .irp numbers, \"0,1\", \"2,3\", \"4,5\", \"6,7\", \"8,9\", \"10,11\", \"12,13\", \"14,15\"\n"
        "    pair \\move, \\kind, \\bytes, \\base, \\numbers\n"
        "  .endr\n"
        ".endm\n"
        // It leaves the call in x17.
        ".macro each_register move\n"
        "  add x17, sp, #.Lcall\n"
        "  sixteen \\move, x, 8, x17\n"
        "  \\move x18, x16, [x17, #128]\n"
        "  ldr x16, [x17, #.Lentry]\n"
        "  ldrb w16, [x16, #.Ltraits]\n"
        "  tbz w16, #0, 9f\n"
        "  add x16, sp, #.Lvectors\n"
        "  sixteen \\move, q, 16, x16\n"
        "  .irp numbers, \"16,17\", \"18,19\", \"20,21\", \"22,23\", \"24,25\", \"26,27\", \"28,29\", \"30,31\"\n"
        "    pair \\move, q, 16, x16, \\numbers\n"
        "  .endr\n"
        "9:\n"
        ".endm\n"
        ".macro restore_and_find_original\n"
        "  each_register ldp\n"
        "  ldr x16, [x17, #.Lentry]\n"
        "  ldr x16, [x16, #.Loriginal]\n"
        ".endm\n"
        ".macro leave_frame\n"
        "  mov sp, x29\n"
        "  ldp x29, x30, [sp], #16\n"
        "  .cfi_def_cfa sp, 0\n"
        "  .cfi_restore x29\n"
        "  .cfi_restore x30\n"
        ".endm\n"

        ".pushsection .text\n"
        ".globl entry_hook\n"
        ".hidden entry_hook\n"
        ".type entry_hook, %function\n"
        ".p2align 4\n"
        "entry_hook:\n"
        "  .cfi_startproc\n"
        "  .cfi_personality 0x1b, call_unwind\n"
        "  hint #34\n" // bti c
        "  stp x29, x30, [sp, #-16]!\n"
        "  .cfi_def_cfa_offset 16\n"
        "  .cfi_offset x29, -16\n"
        "  .cfi_offset x30, -8\n"
        "  mov x29, sp\n"
        "  .cfi_def_cfa_register x29\n"
        "  sub sp, sp, #.Lframe_bytes\n"
        "  str x16, [sp, #.Lcall + .Lentry]\n"
        "  each_register stp\n"
        "  add x0, x29, #16\n"
        "  ldr x1, [x29]\n"
        "  stp x30, x0, [x17, #.Lcaller]\n"
        "  str x1, [x17, #.Lcaller + 16]\n"
        "  .irp at, 0, 16, 32, 48\n"
        "    ldp x1, x2, [x0, #\\at]\n"
        "    stp x1, x2, [sp, #\\at]\n"
        "  .endr\n"
        "  mov x0, x17\n"
        "  bl call_begin\n"
        "  tbz w0, #0, 1f\n"
        "  restore_and_find_original\n"
        "  blr x16\n"
        "  each_register stp\n"
        "  mov x1, x0\n"
        "  mov x0, x17\n"
        "  bl call_end\n"
        "  each_register ldp\n"
        "  .cfi_remember_state\n"
        "  leave_frame\n"
        "  ret\n"
        "  .cfi_restore_state\n"
        "1:restore_and_find_original\n"
        "  leave_frame\n"
        "  br x16\n"
        "  .cfi_endproc\n"
        ".size entry_hook, . - entry_hook\n"
        ".popsection\n");

#elif !defined(__x86_64__)
void entry_hook(void) {}
bool can_keep_registers(void) { return false; }
uint64_t jump_code(uintptr_t from, uintptr_t to) { return 0; }
uintptr_t jump_target(uintptr_t from) { return 0; }
#endif
