// Recognises the memory that glibc's malloc maps for itself, where no hook sees it.
//
// The layouts are those of its malloc/malloc.c and malloc/arena.c. The supervisor runs this code too.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { GLIBC_PREVIOUS_IN_USE = 1, GLIBC_IS_MMAPPED = 2, GLIBC_NON_MAIN_ARENA = 4, GLIBC_FLAG_BITS = 7 };
enum { GLIBC_SMALLEST_PAGE_BYTES = 4096, GLIBC_MOST_HEAP_HEADER_BYTES = 128 };

// It stands before each block.
struct glibc_chunk {
    uint64_t lead_bytes, size_and_flags;
};

// It opens each heap of a thread's arena. A heap is aligned to its greatest size, which depends on the tunables.
struct glibc_heap {
    uint64_t arena, previous, size_bytes, accessible_bytes;
};

// An arena follows the header of its first heap.
static inline bool is_glibc_heap(struct glibc_heap heap, uint64_t address) {
    uint64_t arena_offset = heap.previous ? heap.arena % GLIBC_SMALLEST_PAGE_BYTES : heap.arena - address;
    return arena_offset >= sizeof heap && arena_offset <= GLIBC_MOST_HEAP_HEADER_BYTES && heap.size_bytes &&
           heap.size_bytes <= heap.accessible_bytes &&
           !((heap.previous | heap.size_bytes | heap.accessible_bytes) % GLIBC_SMALLEST_PAGE_BYTES);
}

// The size of the mapping that starts with this chunk, if it is a block with a mapping of its own. Otherwise 0.
static inline uint64_t glibc_mapped_chunk_bytes(struct glibc_chunk chunk) {
    bool is_one = !chunk.lead_bytes && chunk.size_and_flags % GLIBC_SMALLEST_PAGE_BYTES == GLIBC_IS_MMAPPED;
    return is_one ? chunk.size_and_flags - GLIBC_IS_MMAPPED : 0;
}

// Whether a mapping that starts with this chunk extends the main arena, as one does where the break cannot grow.
static inline bool opens_glibc_main_arena(struct glibc_chunk chunk, uint64_t mapping_bytes) {
    return !chunk.lead_bytes && chunk.size_and_flags % 16 == GLIBC_PREVIOUS_IN_USE && chunk.size_and_flags > 32 &&
           chunk.size_and_flags <= mapping_bytes + 1;
}
