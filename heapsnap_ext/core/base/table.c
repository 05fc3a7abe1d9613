// See table.h.
#include "base/table.h"

#include <sys/mman.h>

#include "base/memory.h"

enum { FIRST_BITS = 7, QUADRUPLE_BELOW_BITS = 19, HUGE_FROM_BYTES = 32 << 20, RELEASE_FROM_BYTES = 64 << 10 };

static struct table_slot *slot_for(uintptr_t word, uint64_t key) {
    struct table_slot *slots = table_slots(word);
    size_t index = table_home(word, key);
    while (slots[index].key && slots[index].key != key)
        index = (index + 1) & table_mask(word);
    return &slots[index];
}

static bool grow(struct table *table) {
    uintptr_t old = table->slots_and_shift;
    unsigned old_bits = 64 - (old & 63);
    unsigned bits = !old ? FIRST_BITS : old_bits + (old_bits < QUADRUPLE_BELOW_BITS ? 2 : 1);
    size_t size_bytes = sizeof(struct table_slot) << bits, old_count = old ? table_mask(old) + 1 : 0;
    struct table_slot *slots = memory_take(size_bytes), *old_slots = table_slots(old);
    if (!slots)
        return false;
    // Every page is about to be touched, and later in random order.
    if (size_bytes >= HUGE_FROM_BYTES)
        SYSCALL(madvise, slots, size_bytes, MADV_HUGEPAGE);
    if (size_bytes >= RELEASE_FROM_BYTES)
        SYSCALL(madvise, slots, size_bytes, MADV_POPULATE_WRITE);
    uintptr_t word = (uintptr_t)slots | (64 - bits);
    size_t count = 0;
    for (size_t index = 0; index < old_count; index++) {
        if (old_slots[index].value) {
            *slot_for(word, old_slots[index].key) = old_slots[index];
            count++;
        }
    }
    PUBLISH(table->slots_and_shift, word);
    STORE(table->count, count);
    // Readers may still be in the old slots, so their addresses stay valid.
    if (old_count * sizeof *slots >= RELEASE_FROM_BYTES)
        SYSCALL(madvise, old_slots, old_count * sizeof *slots, MADV_DONTNEED);
    return true;
}

bool table_set(struct table *table, uint64_t key, uint64_t value) {
    struct table_slot *slot = table->slots_and_shift ? slot_for(table->slots_and_shift, key) : NULL;
    if (!slot || (!slot->key && table->count > table_mask(table->slots_and_shift) / 8 * 5)) {
        if (!grow(table))
            return false;
        slot = slot_for(table->slots_and_shift, key);
    }
    table->count += !slot->key;
    PUBLISH(slot->value, value);
    PUBLISH(slot->key, key);
    return true;
}

void table_forget_range(struct table *table, uint64_t low, uint64_t high) {
    struct table_slot *slots = table_slots(table->slots_and_shift);
    for (size_t index = 0; slots && index <= table_mask(table->slots_and_shift); index++)
        if (slots[index].key >= low && slots[index].key < high)
            STORE(slots[index].value, 0);
}

// Moves later entries back, as a search stops at the first free slot.
void table_close_gap(struct table *table) {
    if (!table->gap)
        return;
    uintptr_t word = table->slots_and_shift;
    struct table_slot *slots = table_slots(word);
    size_t mask = table_mask(word), gap = table->gap - 1;
    for (size_t next = (gap + 1) & mask; slots[next].key; next = (next + 1) & mask) {
        if (((next - table_home(word, slots[next].key)) & mask) >= ((next - gap) & mask)) {
            PUBLISH(slots[gap].value, slots[next].value);
            PUBLISH(slots[gap].key, slots[next].key);
            PUBLISH(table->gap, (gap = next) + 1);
        }
    }
    PUBLISH(slots[gap].value, 0);
    PUBLISH(slots[gap].key, 0);
    PUBLISH(table->gap, 0);
}

uint64_t table_remove(struct table *table, uint64_t key) {
    struct table_slot *slot = table->slots_and_shift ? slot_for(table->slots_and_shift, key) : NULL;
    if (!slot || !slot->key)
        return 0;
    uint64_t value = slot->value;
    PUBLISH(table->gap, slot - table_slots(table->slots_and_shift) + 1);
    table_close_gap(table);
    PUBLISH(table->count, table->count - 1);
    return value;
}
