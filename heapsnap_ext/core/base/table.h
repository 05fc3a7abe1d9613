// A hash table from one word to another, neither of them 0. Readers take no lock; writers bring their own.
#pragma once

#include "base/system.h"

struct table_slot {
    uint64_t key, value;
};

struct table {
    uintptr_t slots_and_shift; // one word, so that a reader sees a matching pair
    size_t count;
    size_t gap; // one more than the slot that a removal is filling, or 0
};

HOT struct table_slot *table_slots(uintptr_t slots_and_shift) { return (struct table_slot *)(slots_and_shift & -64); }
HOT size_t table_mask(uintptr_t slots_and_shift) { return UINT64_MAX >> (slots_and_shift & 63); }
HOT size_t table_home(uintptr_t slots_and_shift, uint64_t key) {
    return key * 0x9e3779b97f4a7c15 >> (slots_and_shift & 63);
}

// 0 if the key is absent.
HOT uint64_t table_find(const struct table *table, uint64_t key) {
    for (uintptr_t word = ACQUIRE(table->slots_and_shift), searched = 0; word != searched;) {
        struct table_slot *slots = table_slots(word);
        for (size_t index = table_home(word, key);; index = (index + 1) & table_mask(word)) {
            uint64_t found = ACQUIRE(slots[index].key), value = ACQUIRE(slots[index].value);
            if (LIKELY(found == key && value))
                return value;
            if (!found || found == key)
                break;
        }
        // Outgrown slots read as zeros, so a miss counts only if the table has not moved.
        searched = word;
        word = ACQUIRE(table->slots_and_shift);
    }
    return 0;
}

// False if there is no memory. A value of 0 makes the key absent but keeps its slot.
bool table_set(struct table *table, uint64_t key, uint64_t value);
// Makes every key from `low` up to `high` absent.
void table_forget_range(struct table *table, uint64_t low, uint64_t high);
// Returns the value and frees its slot. Only for tables whose readers also hold the lock.
uint64_t table_remove(struct table *table, uint64_t key);
// Completes a removal that was interrupted.
void table_close_gap(struct table *table);
