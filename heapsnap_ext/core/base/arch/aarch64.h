// 64-bit Arm; see arch.h. Its timer ticks too slowly to order events.
#pragma once

enum { ARCH_HAS_UNWINDER = 1, ARCH_HAS_CYCLES = 0, DWARF_FP = 29, DWARF_SP = 31, ARCH_LARGEST_PAGE_BYTES = 65536 };
enum { ARCH_FP_LEADS_TO_SP = 0 };

// Strips a pointer authentication code. The hint is XPACLRI, which older processors skip.
static inline uintptr_t arch_code_address(uintptr_t return_address) {
    register uintptr_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

static inline void arch_relax(void) { __asm__ volatile("yield"); }
static inline uint64_t arch_cycles(void) { return 0; }
static inline void arch_finish_stamp(void) {}
static inline uint32_t arch_load_for_writing(uint32_t *word) { return *word; }

static inline __attribute__((always_inline)) uintptr_t arch_sp(void) {
    uintptr_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return sp;
}

static inline uintptr_t arch_scrambled_sp(const uintptr_t *jump_buffer) { return jump_buffer[13]; }
