// All that a processor changes.
//
// ARCH_HAS_UNWINDER   the cached unwinder knows it; otherwise libgcc's walks every stack
// ARCH_HAS_CYCLES     `arch_cycles` can order events between processors
// ARCH_FP_LEADS_TO_SP a frame pointer tells the caller's stack pointer, so code without unwind tables can be passed
// DWARF_SP, DWARF_FP  the registers' numbers in call frame information
// arch_scrambled_sp   the stack pointer in one of glibc's jmp_bufs, exclusive-ored with the process's secret
#pragma once

#include <stdint.h>

#if defined(HS_PORTABLE) // for testing what other processors get
#include "base/arch/portable.h"
#elif defined(__x86_64__)
#include "base/arch/x86_64.h"
#elif defined(__aarch64__)
#include "base/arch/aarch64.h"
#else
#include "base/arch/portable.h"
#endif

// For a variable that hooks read. Without this, the compiler reaches it through the table of exported symbols.
#define NEAR __attribute__((visibility("hidden")))

// The registers of the function that called a hook.
struct caller {
    uintptr_t pc, sp, fp;
};

// Use it in the hook itself. Asking for the frame's address gives the hook a frame record, which holds the caller's.
#define CALLER                                                                                                         \
    (&(const struct caller){arch_code_address((uintptr_t)__builtin_return_address(0)),                                 \
                            (uintptr_t)__builtin_dwarf_cfa(),                                                          \
                            ARCH_HAS_UNWINDER ? *(uintptr_t *)__builtin_frame_address(0) : 0})
