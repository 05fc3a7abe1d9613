// Keeps mapped memory by stack and kind: beside the heap or, with --pages-as-heap, as the heap.
//
// The caller is in the core, and spans are whole pages.
#pragma once

#include "base/loader.h"
#include "heap/threads.h"
#include "state/session.h"

// glibc's other name for sbrk, which no hook stands in front of.
void *__sbrk(intptr_t change_bytes);
static inline uintptr_t program_break(void) { return (uintptr_t)__sbrk(0); }

// It comes before the ledger's lock. A system call that frees addresses happens under it, as another thread may map
// them at once.
extern struct lock mappings_guard;
__attribute__((warn_unused_result)) static inline bool mappings_lock(void) { return lock_take(&mappings_guard); }
static inline void mappings_unlock(void) { lock_release(&mappings_guard); }

// Says that a recorded block lies at the address. If the program mapped it, all that its stack maps is an arena.
// It takes the lock.
void mappings_mark_arena(uintptr_t address);

// See heap/interruption.h.
void mappings_mend(void);

// These need the lock. A new range replaces whatever it overlaps; without a stack, nothing takes that place.
void mappings_add(struct thread *thread, struct span span, uint32_t stack, enum hs_mapping_kind kind);
void mappings_remove(struct thread *thread, struct span span);
// The first range that overlaps the span, or NULL. Both results last until the next change.
const struct hs_range *mappings_find(struct span span);
struct hs_site *mappings_site(size_t index);
