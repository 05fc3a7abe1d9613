// What the hooks for malloc and for operator new share.
//
// A hook may be called with any lock of the program's held and little stack. It may not allocate or change errno.
#pragma once

#include "heap/record.h"
#include "heap/sampling.h"
#include "heap/shortage.h"
#include "hooks/allocator.h"
#include "hooks/pages.h"

// Whether an allocation needs no recording.
HOT bool passes(size_t size_bytes) { return UNLIKELY(this_thread.inside) || passes_unsampled(size_bytes); }

// Makes a call that returns NULL if it cannot get so many bytes, and makes it again if the core could make room.
#define WITH_ROOM(size_bytes, call)                                                                                    \
    ({                                                                                                                 \
        void *first = call;                                                                                            \
        LIKELY(first) || !gives_up_tables_for(size_bytes) ? first : call;                                              \
    })

HOT void *record_malloc(void *block, size_t size_bytes, const struct caller *caller) {
    this_thread.inside = false;
    record_allocation(DOMAIN_MALLOC, block, size_bytes, caller);
    if (UNLIKELY(session.config.pages_as_heap))
        pages_after_call(block, (struct block_home){0}, caller);
    return block;
}

// The hook for free, under a name that no other module can replace.
void release_block(void *block);
