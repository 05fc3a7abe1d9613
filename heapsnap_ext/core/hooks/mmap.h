// What the hooks for mapped memory share.
//
// An allocator may call them under its own lock while it starts up, so they do not allocate, and look no symbol up
// until a session runs.
#pragma once

#include "heap/mappings.h"

// Looks up what the hooks forward to. Until then they call the kernel.
void mmap_hooks_init(void);
// As a session starts: records what malloc had mapped by then.
void record_early_arenas(void);

static inline struct span span_of(const void *address, size_t size_bytes) {
    return (struct span){(uintptr_t)address, (uintptr_t)address + whole_pages(size_bytes)};
}

// After a call that mapped the span. It becomes an arena instead if an allocator made that call.
void record_mapping(struct span span, enum hs_mapping_kind kind, const struct caller *caller);

// Before a call that unmaps the span or empties it. If the span overlaps a known range, this enters the core and takes
// the mappings' lock, and `leave_after_release` must follow. Otherwise it returns NULL.
struct thread *enter_before_release(struct span span);
void leave_after_release(void);
