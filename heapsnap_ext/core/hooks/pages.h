// --pages-as-heap: finds the pages that glibc's allocator took or gave back, as no hook sees its system calls.
#pragma once

#include "base/arch/arch.h"
#include "base/loader.h"

// Where a block lies, as far as that can be gone once the block is freed.
struct block_home {
    struct span own_mapping;
    uintptr_t heap;         // of a thread's arena
    struct span past_break; // its pages, if the main arena has had to map them; otherwise the end is 0
};

// Before a block is freed or resized.
struct block_home pages_before_release(void *block);
// After any call to the allocator. `block` is the one that it gave, or NULL; `released` is zero if it took none back.
void pages_after_call(void *block, struct block_home released, const struct caller *caller);
