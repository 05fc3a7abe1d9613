// A hash index over an array that only grows. It starts small, since an untouched page costs more than a look-up.
#pragma once

#include "holders/frozen.h"

struct index {
    uint32_t *slots; // each is the number of an item, from 1; or 0
    uint32_t count, mask;
    uint64_t (*hash_of)(uint32_t number);
};

HOT uint32_t *first_slot(const struct index *index, uint64_t hash) {
    return &index->slots[hash * 0x9e3779b97f4a7c15 >> 32 & index->mask];
}

HOT uint32_t *next_slot(const struct index *index, const uint32_t *slot) {
    return &index->slots[(slot - index->slots + 1) & index->mask];
}

static inline struct index make_index(uint32_t slot_count, uint64_t (*hash_of)(uint32_t number)) {
    return (struct index){frozen_allocate(slot_count, sizeof(uint32_t)), 0, slot_count - 1, hash_of};
}

// `slot` is the empty one at which a search for the item ended.
static inline void add_to_index(struct index *index, uint32_t *slot, uint32_t number) {
    *slot = number;
    if (++index->count <= index->mask / 2)
        return;
    struct index larger = make_index(4 * (index->mask + 1), index->hash_of);
    frozen_expect_full(larger.slots, (larger.mask + 1ULL) * sizeof *slot);
    for (const uint32_t *old = index->slots; old <= index->slots + index->mask; old++) {
        for (slot = *old ? first_slot(&larger, index->hash_of(*old)) : NULL; slot && *slot;)
            slot = next_slot(&larger, slot);
        if (slot)
            *slot = *old;
    }
    larger.count = index->count;
    *index = larger;
}
