// See processor.h.
#include "allocators/calls.h"
#include "allocators/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <string.h>

enum { JUMP_OPCODE = 0xe9 };

uint64_t jump_code(uintptr_t from, uintptr_t to) {
    return (uint64_t)(uint32_t)(to - from - JUMP_BYTES) << 8 | JUMP_OPCODE;
}

uintptr_t jump_target(uintptr_t from) {
    int32_t distance;
    memcpy(&distance, (char *)from + 1, sizeof distance);
    return *(uint8_t *)from == JUMP_OPCODE ? from + JUMP_BYTES + distance : 0;
}

bool can_keep_registers(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_OSXSAVE;
}

// From rbp up: the caller's rbp, the entry, the return address, and arguments. Below it: the call. With
// KEEPS_REGISTERS, further down: the vector registers, and a copy of eight words of arguments.
__asm__(".set .Lcall, -" CALL_BYTES "\n"
        ".set .Lcaller, .Lcall + " CALL_CALLER "\n"
        ".set .Lentry, .Lcall + " CALL_ENTRY "\n"
        ".set .Loriginal, " ENTRY_ORIGINAL "\n"
        ".set .Ltraits, " ENTRY_TRAITS "\n"
        ".set .Lvectors, 64\n"
        ".set .Lvector_bytes, 2688\n" // up to those of AVX-512
        ".macro each_register move\n"
        "  .set .Lat, .Lcall\n"
        "  .irp name, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n"
        "    \\move %\\name, .Lat\n"
        "    .set .Lat, .Lat + 8\n"
        "  .endr\n"
        ".endm\n"
        ".macro save register, at\n"
        "  mov \\register, \\at(%rbp)\n"
        ".endm\n"
        ".macro restore register, at\n"
        "  mov \\at(%rbp), \\register\n"
        ".endm\n"
        ".macro unless_keeping label\n"
        "  mov 8(%rbp), %rax\n"
        "  testb $1, .Ltraits(%rax)\n"
        "  jz \\label\n"
        ".endm\n"
        ".macro vectors operation\n"
        "  mov $0xe7, %eax\n"
        "  xor %edx, %edx\n"
        "  \\operation .Lvectors(%rsp)\n"
        ".endm\n"
        ".macro restore_all\n"
        "  unless_keeping 9f\n"
        "  vectors xrstor64\n"
        "9:each_register restore\n"
        ".endm\n"

        ".pushsection .text\n"
        ".globl entry_hook\n"
        ".hidden entry_hook\n"
        ".type entry_hook, @function\n"
        ".p2align 4\n"
        "entry_hook:\n"
        "  .cfi_startproc\n"
        "  .cfi_personality 0x1b, call_unwind\n"
        "  .cfi_def_cfa_offset 16\n"
        "  endbr64\n"
        "  push %rbp\n"
        "  .cfi_def_cfa_offset 24\n"
        "  .cfi_offset %rbp, -24\n"
        "  mov %rsp, %rbp\n"
        "  .cfi_def_cfa_register %rbp\n"
        "  lea .Lcall(%rbp), %rsp\n"
        "  and $-16, %rsp\n"
        "  each_register save\n"
        "  mov 16(%rbp), %rax\n"
        "  save %rax, .Lcaller\n"
        "  lea 24(%rbp), %rax\n"
        "  save %rax, .Lcaller+8\n"
        "  mov (%rbp), %rax\n"
        "  save %rax, .Lcaller+16\n"
        "  mov 8(%rbp), %rax\n"
        "  save %rax, .Lentry\n"
        "  mov .Loriginal(%rax), %rax\n"
        "  save %rax, .Lcall+72\n"
        "  unless_keeping 1f\n"
        "  sub $.Lvectors + .Lvector_bytes, %rsp\n"
        "  and $-64, %rsp\n"
        "  .irp at, 0, 8, 16, 24, 32, 40, 48, 56\n"
        "    mov 24+\\at(%rbp), %rax\n"
        "    mov %rax, \\at(%rsp)\n"
        "    movq $0, .Lvectors+512+\\at(%rsp)\n" // xsave leaves most of its header as it is
        "  .endr\n"
        "  vectors xsave64\n"
        "1:lea .Lcall(%rbp), %rdi\n"
        "  call call_begin\n"
        "  test %al, %al\n"
        "  jz 3f\n"
        "  restore_all\n"
        "  call *.Lcall+72(%rbp)\n"
        "  each_register save\n"
        "  mov %rax, %rsi\n"
        "  unless_keeping 2f\n"
        "  vectors xsave64\n"
        "2:lea .Lcall(%rbp), %rdi\n"
        "  call call_end\n"
        "  restore_all\n"
        "  .cfi_remember_state\n"
        "  leave\n"
        "  .cfi_def_cfa %rsp, 16\n"
        "  .cfi_restore %rbp\n"
        "  add $8, %rsp\n"
        "  .cfi_def_cfa_offset 8\n"
        "  ret\n"
        "  .cfi_restore_state\n"
        "3:restore %rax, .Lcall+72\n"
        "  mov %rax, -8(%rbp)\n" // which stays within the red zone
        "  restore_all\n"
        "  leave\n"
        "  .cfi_def_cfa %rsp, 16\n"
        "  .cfi_restore %rbp\n"
        "  add $8, %rsp\n"
        "  .cfi_def_cfa_offset 8\n"
        "  jmp *-24(%rsp)\n"
        "  .cfi_endproc\n"
        ".size entry_hook, . - entry_hook\n"
        ".popsection\n");
#endif
