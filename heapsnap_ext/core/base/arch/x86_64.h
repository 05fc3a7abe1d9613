// x86-64; see arch.h.
#pragma once

enum { ARCH_HAS_UNWINDER = 1, ARCH_HAS_CYCLES = 1, DWARF_FP = 6, DWARF_SP = 7, ARCH_LARGEST_PAGE_BYTES = 4096 };
enum { ARCH_FP_LEADS_TO_SP = 1 };

static inline uintptr_t arch_code_address(uintptr_t return_address) { return return_address; }

static inline void arch_relax(void) { __builtin_ia32_pause(); }

// The fence keeps the counter from being read before the loads by which the program synchronised.
static inline uint64_t arch_cycles(void) {
    uint32_t low, high;
    __asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

// Keeps later loads from happening before the counter is read.
static inline void arch_finish_stamp(void) { __asm__ volatile("lfence" : : : "memory"); }

// Reading and then writing an untouched page would fault twice.
static inline uint32_t arch_load_for_writing(uint32_t *word) {
    uint32_t value = 0;
    __asm__("xaddl %0, %1" : "+r"(value), "+m"(*word));
    return value;
}

static inline __attribute__((always_inline)) uintptr_t arch_sp(void) {
    uintptr_t sp;
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp));
    return sp;
}

static inline uintptr_t arch_scrambled_sp(const uintptr_t *jump_buffer) {
    return jump_buffer[6] >> 17 | jump_buffer[6] << 47;
}
