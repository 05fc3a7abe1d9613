// Remembers each live block's stack and size, by its address.
//
// Most blocks have a 32-bit slot in a shadow of the address space. It shares the allocator's locality and needs
// no lock, as only a block's owner touches its slot. Large and sampled blocks are too sparse for that, and are hashed.
// So are the few that are timed, as a slot has no bit to mark them.
#pragma once

#include "base/arch/arch.h"
#include "base/table.h"
#include "state/layout.h"

// Allocators may nest, and then hand out the same address.
enum domain { DOMAIN_MALLOC, DOMAIN_PYTHON, DOMAIN_BUILT_IN };

struct block {
    uint32_t stack;         // HS_STACK_NONE if there is no block
    uint16_t samples;       // 0 if it stands only for itself
    uint16_t timing_weight; // 0 unless its lifetime is measured, on behalf of so many blocks
    uint64_t size_bytes;
};

// A slot is `stack << SIZE_BITS | size`. A size that does not fit continues in the next slot, which the block covers.
enum { SIZE_BITS = 32 - HS_STACK_BITS, SIZE_MASK = (1 << SIZE_BITS) - 1 };
enum { SLOT_CONTINUED = SIZE_MASK, SLOT_CONTINUATION = SIZE_MASK - 1 };
enum { LEAF_BITS = 19, GRANULE_BITS = 4, HASHED_FROM_BYTES = 128 << 10, FILTER_BITS = 17 };
enum { HASHED_SIZE_BITS = 40, SAMPLE_BITS = 2 };

extern struct table shadow_leaves, hashed_blocks;
extern NEAR unsigned malloc_granule_bits; // no two of malloc's blocks start within one granule
extern uint64_t hashed_filter[(1 << FILTER_BITS) / 64]; // marks hashed blocks, so that most frees need no lock

HOT unsigned granule_bits(enum domain domain) { return domain == DOMAIN_MALLOC ? malloc_granule_bits : GRANULE_BITS; }

// Blocks that are not aligned to 16 bytes get shadows of their own.
HOT uint64_t leaf_key(enum domain domain, uintptr_t address) {
    return address >> (granule_bits(domain) + LEAF_BITS) << 8 | (domain + 1) << 4 | (address & 15);
}

HOT uint32_t *slot_in(uint32_t *leaf, enum domain domain, uintptr_t address) {
    return leaf + (address >> granule_bits(domain) & ((1 << LEAF_BITS) - 1));
}

HOT uint32_t *find_slot(enum domain domain, uintptr_t address) {
    uint32_t *leaf = (uint32_t *)table_find(&shadow_leaves, leaf_key(domain, address));
    return leaf ? slot_in(leaf, domain, address) : NULL;
}

// A thread's own memory of the leaves that it used last. It is indexed by the smallest span that a leaf covers.
enum { RECENT_LEAVES = 64, RECENT_SPAN_BITS = GRANULE_BITS + LEAF_BITS };
struct recent_leaf {
    uint64_t tag;
    uint32_t *leaf;
};

uint32_t *find_slot_and_remember(struct recent_leaf *recent, uint64_t tag, enum domain domain, uintptr_t address);

HOT uint32_t *find_recent_slot(struct recent_leaf leaves[RECENT_LEAVES], enum domain domain, uintptr_t address) {
    uint64_t tag = (address & (-((uintptr_t)1 << RECENT_SPAN_BITS) | 15)) | (domain + 1) << 4;
    struct recent_leaf *recent = &leaves[(address >> RECENT_SPAN_BITS ^ domain * RECENT_LEAVES / 2) % RECENT_LEAVES];
    if (UNLIKELY(recent->tag != tag))
        return find_slot_and_remember(recent, tag, domain, address);
    return slot_in(recent->leaf, domain, address);
}

// Neighbours share a cache line, as they do in the heap.
HOT size_t filter_index(uintptr_t address) {
    return (address >> GRANULE_BITS ^ address >> (GRANULE_BITS + FILTER_BITS)) % (1 << FILTER_BITS);
}

HOT bool may_be_hashed(uintptr_t address) {
    return LOAD(hashed_filter[filter_index(address) / 64]) >> filter_index(address) % 64 & 1;
}

// Handles the common case: a small block whose slot exists and is empty.
HOT bool blocks_put_quickly(uint32_t *slot, uint32_t stack, uint64_t size_bytes) {
    if (UNLIKELY(!slot || size_bytes >= SLOT_CONTINUATION || arch_load_for_writing(slot)))
        return false;
    *slot = stack << SIZE_BITS | size_bytes;
    return true;
}

// False if there is no memory. Blocks that were in the way, whose frees were not seen, go to `stale`.
enum { MOST_STALE = 2 };
bool blocks_put(enum domain domain, uintptr_t address, struct block block, struct block stale[MOST_STALE]);

struct block blocks_take_slowly(enum domain domain, uintptr_t address);

// For a slot that is not empty: whether `unpack_slot` tells all.
HOT bool is_whole_in_slot(uint32_t value) { return (value & SIZE_MASK) < SLOT_CONTINUATION; }

HOT struct block unpack_slot(uint32_t value) {
    return (struct block){.stack = value >> SIZE_BITS, .size_bytes = value & SIZE_MASK};
}

HOT struct block blocks_take_at(uint32_t *slot, enum domain domain, uintptr_t address) {
    uint32_t value = slot ? *slot : 0;
    if (UNLIKELY(!value || !is_whole_in_slot(value)))
        return value || may_be_hashed(address) ? blocks_take_slowly(domain, address) : (struct block){0};
    *slot = 0;
    return unpack_slot(value);
}

HOT struct block blocks_take(enum domain domain, uintptr_t address) {
    return blocks_take_at(find_slot(domain, address), domain, address);
}

// An address in the first granule of the block that holds this one, or 0. Slow.
uintptr_t blocks_find_around(enum domain domain, uintptr_t address);

// See interruption.h.
void blocks_mend(void);
// For the start of a session.
void blocks_clear_filter(void);
