// Keeps mapped memory by stack: beside the heap or, with --pages-as-heap, as the heap.
//
// The caller is in the core, and addresses are whole pages.
#pragma once

#include "base/loader.h"
#include "heap/threads.h"

// glibc's other name for sbrk, which no hook stands in front of.
void *__sbrk(intptr_t change_bytes);
static inline uintptr_t program_break(void) { return (uintptr_t)__sbrk(0); }

// A system call that frees addresses happens under the lock, as another thread may map them at once.
__attribute__((warn_unused_result)) bool mappings_lock(void);
void mappings_unlock(void);

// Measures the resident memory of every site. It takes the lock.
void mappings_measure(void);

// These need the lock. A new range replaces whatever it overlaps.
void mappings_add(struct thread *thread, struct span span, uint32_t stack);
void mappings_remove(struct thread *thread, struct span span);
// Whether a known range overlaps the span.
bool mappings_overlap(struct span span);
// Measures the resident memory of the sites that are about to lose the span.
void mappings_measure_before_removal(struct span span);
// Unless it has just been done. A process may be killed before the supervisor next looks.
void mappings_measure_if_due(void);
