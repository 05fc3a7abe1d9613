// Decodes the block map, for code that lists every live block.
//
// It uses no variable of the core's, so the supervisor runs it too, on copies that it has read from outside.
#pragma once

#include "heap/blocks.h"

struct live_block {
    uintptr_t address;
    uint64_t size_bytes;
    uint32_t stack; // HS_STACK_NONE if there is no block
};

enum { LEAF_SLOTS = 1 << LEAF_BITS };

// Of a key of `shadow_leaves`.
static inline enum domain leaf_domain(uint64_t key) { return (key >> 4 & 15) - 1; }

// The address that a leaf's first slot stands for. `granule` is `granule_bits` of its domain.
static inline uintptr_t leaf_start(uint64_t key, unsigned granule) {
    return key >> 8 << (granule + LEAF_BITS) | (key & 15);
}

// The block that starts in a slot's granule, which begins at `address`. With granules of 32 bytes, it may really start
// 16 bytes later. `next_slot` is that of the next granule, which for a leaf's last slot is in another leaf.
static inline struct live_block block_in_slot(uintptr_t address, uint32_t slot, uint32_t next_slot) {
    uint32_t size_bytes = slot & SIZE_MASK;
    if (size_bytes == SLOT_CONTINUATION)
        return (struct live_block){0};
    return (struct live_block){address, size_bytes == SLOT_CONTINUED ? next_slot >> SIZE_BITS : size_bytes,
                               slot >> SIZE_BITS};
}

// Of a slot of `hashed_blocks`.
static inline struct live_block hashed_block(struct table_slot slot) {
    return (struct live_block){slot.key >> 2, slot.value & ((1ULL << HASHED_SIZE_BITS) - 1),
                               slot.value >> (HASHED_SIZE_BITS + SAMPLE_BITS)};
}

static inline enum domain hashed_domain(struct table_slot slot) { return slot.key & 3; }
