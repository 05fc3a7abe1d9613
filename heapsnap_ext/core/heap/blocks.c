// See blocks.h.
#include "heap/blocks.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/memory.h"
#include "heap/mappings.h"
#include "state/session.h"

enum { LEAF_BYTES = sizeof(uint32_t) << LEAF_BITS };

unsigned malloc_granule_bits = GRANULE_BITS;
PER_SESSION struct table shadow_leaves; // written under `lock`

// The filter outlives sessions, as a sampling hook reads it without joining one.
uint64_t hashed_filter[(1 << FILTER_BITS) / 64];
static uint8_t filter_counts[1 << FILTER_BITS];
static bool filter_is_used;

static PER_SESSION struct lock lock;
PER_SESSION struct table hashed_blocks; // read and written under `lock`
static PER_SESSION struct table timing_weights; // read and written under `lock`; it has the keys of `hashed_blocks`

void blocks_clear_filter(void) {
    if (filter_is_used) {
        memset(hashed_filter, 0, sizeof hashed_filter);
        memset(filter_counts, 0, sizeof filter_counts);
    }
    filter_is_used = false;
}

uint32_t *find_slot_and_remember(struct recent_leaf *recent, uint64_t tag, enum domain domain, uintptr_t address) {
    uint32_t *leaf = (uint32_t *)table_find(&shadow_leaves, leaf_key(domain, address));
    if (!leaf)
        return NULL;
    *recent = (struct recent_leaf){tag, leaf};
    return slot_in(leaf, domain, address);
}

static bool is_filled(uint64_t key) {
    static unsigned char residency[LEAF_BYTES / 4096]; // under `lock`
    uintptr_t leaf = table_find(&shadow_leaves, key);
    size_t page_count = LEAF_BYTES / page_bytes(), resident_count = 0;
    if (!leaf || SYSCALL(mincore, leaf, LEAF_BYTES, residency))
        return false;
    for (size_t page = 0; page < page_count; page++)
        resident_count += residency[page] & 1;
    return resident_count >= page_count - page_count / 8;
}

// Most of a leaf may never be used. But a heap that has filled the next leaf is likely to fill this one too, and then
// a huge page spares it hundreds of page faults and most misses of the TLB.
static bool deserves_huge_page(enum domain domain, uintptr_t address) {
    uintptr_t span_bytes = (uintptr_t)1 << (granule_bits(domain) + LEAF_BITS);
    return is_filled(leaf_key(domain, address - span_bytes)) || is_filled(leaf_key(domain, address + span_bytes));
}

static uint32_t *make_slot(enum domain domain, uintptr_t address) {
    uint32_t *slot = find_slot(domain, address);
    if (slot || !lock_take(&lock))
        return slot;
    void *leaf = find_slot(domain, address) ? NULL : memory_map(LEAF_BYTES);
    if (leaf) {
        // A forked child starts empty, and its parent should not pay to copy on write.
        SYSCALL(madvise, leaf, LEAF_BYTES, MADV_WIPEONFORK);
        SYSCALL(madvise, leaf, LEAF_BYTES, deserves_huge_page(domain, address) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
        table_set(&shadow_leaves, leaf_key(domain, address), (uintptr_t)leaf);
    }
    lock_release(&lock);
    mappings_mark_arena(address);
    return find_slot(domain, address);
}

static uintptr_t granule_bytes(enum domain domain) { return (uintptr_t)1 << granule_bits(domain); }

static struct block take_shadowed(enum domain domain, uintptr_t address) {
    uint32_t *slot = find_slot(domain, address), value = slot ? *slot : 0;
    if (!value || (value & SIZE_MASK) == SLOT_CONTINUATION)
        return (struct block){0};
    struct block block = unpack_slot(value);
    *slot = 0;
    if (block.size_bytes == SLOT_CONTINUED && (slot = find_slot(domain, address + granule_bytes(domain)))) {
        block.size_bytes = *slot >> SIZE_BITS;
        *slot = 0;
    }
    return block;
}

static struct block evict(enum domain domain, uintptr_t address, uint32_t *slot) {
    uint32_t value = arch_load_for_writing(slot);
    if (!value)
        return (struct block){0};
    return take_shadowed(domain, (value & SIZE_MASK) == SLOT_CONTINUATION ? address - granule_bytes(domain) : address);
}

static bool put_shadowed(enum domain domain, uintptr_t address, struct block block, struct block stale[MOST_STALE]) {
    bool is_continued = block.size_bytes >= SLOT_CONTINUATION;
    uintptr_t next_address = address + granule_bytes(domain);
    uint32_t *slot = make_slot(domain, address), *next = is_continued ? make_slot(domain, next_address) : slot;
    if (!slot || !next)
        return false;
    stale[0] = evict(domain, address, slot);
    if (is_continued) {
        stale[1] = evict(domain, next_address, next);
        *next = block.size_bytes << SIZE_BITS | SLOT_CONTINUATION;
    }
    *slot = block.stack << SIZE_BITS | (is_continued ? SLOT_CONTINUED : block.size_bytes);
    return true;
}

static uint64_t hashed_key(enum domain domain, uintptr_t address) { return address << 2 | domain; }

// A count that reaches its highest value stays there.
static void adjust_filter(uintptr_t address, int change) {
    size_t index = filter_index(address);
    uint64_t *word = &hashed_filter[index / 64], bit = 1ULL << index % 64;
    filter_is_used = true;
    if (filter_counts[index] != UINT8_MAX)
        filter_counts[index] += change;
    STORE(*word, filter_counts[index] ? *word | bit : *word & ~bit);
}

static struct block remove_hashed(enum domain domain, uintptr_t address) {
    uint64_t value = table_remove(&hashed_blocks, hashed_key(domain, address));
    if (!value)
        return (struct block){0};
    adjust_filter(address, -1);
    return (struct block){.stack = value >> (HASHED_SIZE_BITS + SAMPLE_BITS),
                          .samples = value >> HASHED_SIZE_BITS & ((1 << SAMPLE_BITS) - 1),
                          .timing_weight = table_remove(&timing_weights, hashed_key(domain, address)),
                          .size_bytes = value & ((1ULL << HASHED_SIZE_BITS) - 1)};
}

static bool put_hashed(enum domain domain, uintptr_t address, struct block block, struct block *stale) {
    if (block.size_bytes >> HASHED_SIZE_BITS || !lock_take(&lock))
        return false;
    *stale = remove_hashed(domain, address);
    uint64_t value = ((uint64_t)block.stack << SAMPLE_BITS | block.samples) << HASHED_SIZE_BITS | block.size_bytes;
    uint64_t key = hashed_key(domain, address);
    bool is_stored = (!block.timing_weight || table_set(&timing_weights, key, block.timing_weight)) &&
                     table_set(&hashed_blocks, key, value);
    if (is_stored)
        adjust_filter(address, 1);
    lock_release(&lock);
    mappings_mark_arena(address);
    return is_stored;
}

bool blocks_put(enum domain domain, uintptr_t address, struct block block, struct block stale[MOST_STALE]) {
    stale[0] = stale[1] = (struct block){0};
    if (block.timing_weight) {
        stale[1] = take_shadowed(domain, address);
        return put_hashed(domain, address, block, stale);
    }
    // A shadow needs much address space at once, so under a limit the hash table may still have room.
    bool is_sparse = block.size_bytes >= HASHED_FROM_BYTES || session.config.sample_bytes;
    return (!is_sparse && put_shadowed(domain, address, block, stale)) || put_hashed(domain, address, block, stale);
}

struct block blocks_take_slowly(enum domain domain, uintptr_t address) {
    struct block block = take_shadowed(domain, address);
    if (block.stack || !may_be_hashed(address) || !lock_take(&lock))
        return block;
    block = remove_hashed(domain, address);
    lock_release(&lock);
    return block;
}

static uintptr_t find_shadowed_around(enum domain domain, uintptr_t address) {
    uintptr_t step = granule_bytes(domain), start = address & -step;
    for (; address - start < HASHED_FROM_BYTES + step; start -= step) {
        uint32_t *slot = find_slot(domain, start), value = slot ? LOAD(*slot) : 0,
                 size_bytes = value & SIZE_MASK;
        if (!value || size_bytes == SLOT_CONTINUATION)
            continue;
        if (size_bytes == SLOT_CONTINUED && (slot = find_slot(domain, start + step)))
            size_bytes = LOAD(*slot) >> SIZE_BITS;
        return address - start < size_bytes + step - 16 ? start : 0; // it may start late in its granule
    }
    return 0;
}

uintptr_t blocks_find_around(enum domain domain, uintptr_t address) {
    uintptr_t found = find_shadowed_around(domain, address);
    if (found || !lock_take(&lock))
        return found;
    const struct table_slot *slots = table_slots(hashed_blocks.slots_and_shift);
    for (size_t index = 0; slots && !found && index <= table_mask(hashed_blocks.slots_and_shift); index++) {
        uintptr_t start = slots[index].key >> 2, size_bytes = slots[index].value & ((1ULL << HASHED_SIZE_BITS) - 1);
        if (slots[index].key == hashed_key(domain, start) && address - start < size_bytes)
            found = start;
    }
    lock_release(&lock);
    return found;
}

void blocks_mend(void) {
    if (!lock_is_mine(&lock))
        return;
    table_close_gap(&hashed_blocks);
    table_close_gap(&timing_weights);
    lock_release(&lock);
}
