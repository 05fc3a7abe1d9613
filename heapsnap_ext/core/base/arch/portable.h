// Any other 64-bit processor; see arch.h.
#pragma once

enum { ARCH_HAS_UNWINDER = 0, ARCH_HAS_CYCLES = 0, DWARF_FP = 1000, DWARF_SP, ARCH_LARGEST_PAGE_BYTES = 65536 };
enum { ARCH_FP_LEADS_TO_SP = 0 };

static inline uintptr_t arch_code_address(uintptr_t return_address) {
    return (uintptr_t)__builtin_extract_return_addr((void *)return_address);
}

static inline void arch_relax(void) {}
static inline uint64_t arch_cycles(void) { return 0; }
static inline void arch_finish_stamp(void) {}
static inline uint32_t arch_load_for_writing(uint32_t *word) { return *word; }
// With these, no jump's target is ever found.
static inline uintptr_t arch_sp(void) { return 0; }
static inline uintptr_t arch_scrambled_sp(const uintptr_t *jump_buffer) { return 0; }
