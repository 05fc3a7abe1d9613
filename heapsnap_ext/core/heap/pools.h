// Counts the blocks that a program's own allocator reports through heapsnap.h, or that --allocator names.
//
// A block that lies within one of the heap's, its host, takes its bytes from the host's stack, so none count twice.
// The block map lists a host as ignored, which sends its free or resize here at no cost to other blocks.
#pragma once

#include "heap/blocks.h"
#include "heap/threads.h"

// All need the caller to be in the core.
// A block is known by its address and its scope, which is its pool or any other number that its free will have.
void pools_add(struct thread *thread, uintptr_t scope, uintptr_t pool, uintptr_t address, uint64_t size_bytes,
               const struct caller *caller);
void pools_remove(struct thread *thread, uintptr_t scope, uintptr_t address);
void pools_clear(struct thread *thread, uintptr_t pool);

// For a block that was just taken from the map. If it is a host, this frees all that it holds.
// Returns the block as it was before it became one.
struct block pools_release_host(struct thread *thread, uintptr_t address, struct block block);
