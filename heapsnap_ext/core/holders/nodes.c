// See nodes.h. The block map is read twice, first to count each page's blocks and then to put them in their places.
#include "holders/nodes.h"

#include "heap/block_walk.h"
#include "holders/regions.h"

enum { MOST_AREAS = 1 << 17, AREAS_AT_ONCE = 64, ADDRESS_BITS = 48 };
// glibc's chunks: a word with the size and three flags stands before each block.
enum { CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2, LEAST_CHUNK_BYTES = 32 };

struct nodes nodes;
static size_t area_count;
static uint32_t *older_slots;
static unsigned older_shift;

static uint32_t *make_area(uintptr_t address) {
    static uint32_t *spare;
    struct area *area = area_slot(address);
    if (LIKELY(area->number))
        return area->firsts;
    if (area_count == nodes.area_mask)
        frozen_end(HS_SCAN_TOO_LARGE);
    if (area_count++ % AREAS_AT_ONCE == 0)
        spare = frozen_allocate(AREAS_AT_ONCE * (AREA_PAGES + 1), sizeof *spare);
    *area = (struct area){(address >> AREA_BITS) + 1, spare};
    spare += AREA_PAGES + 1;
    return area->firsts;
}

// So many blocks start in the page of `span.start`, and none reaches past the span.
static void count_blocks(struct span span, uint32_t count) {
    make_area(span.start)[(span.start >> PAGE_BITS) % AREA_PAGES] += count;
    for (uintptr_t area = (span.start >> AREA_BITS) + 1; area <= span.end >> AREA_BITS; area++)
        make_area(area << AREA_BITS);
    nodes.span.start = span.start < nodes.span.start ? span.start : nodes.span.start;
    nodes.span.end = span.end > nodes.span.end ? span.end : nodes.span.end;
    if ((nodes.block_count += count) > workspace->most_blocks)
        frozen_end(HS_SCAN_TOO_LARGE);
}

// A page is filled from its end.
static struct node *make_room(uintptr_t address, uint32_t count) {
    return nodes.all + (area_slot(address)->firsts[(address >> PAGE_BITS) % AREA_PAGES] -= count);
}

// The new nodes are in order, and so are those after them. An empty place has address 0.
static void merge_with_later(struct node *first, struct node *end) {
    while (end > first && end->address && end->address < end[-1].address) {
        struct node moved = *--end, *place = end;
        for (; place[1].address && place[1].address < moved.address; place++)
            *place = place[1];
        *place = moved;
    }
}

// The node is still all zeros.
HOT void fill_node(struct node *node, struct live_block block, bool is_glibcs, bool is_padded) {
    node->address = block.address;
    node->size_bytes = block.size_bytes, node->stack = block.stack;
    node->is_glibcs = is_glibcs, node->is_padded = is_padded;
}

struct leaf {
    const uint32_t *slots;
    uint64_t key;
};

HOT bool starts_block(uint32_t slot) { return (slot != 0) & ((slot & SIZE_MASK) != SLOT_CONTINUATION); }

// In groups of a fixed size, which the compiler turns into vector instructions.
HOT uint32_t count_starts(const uint32_t *slots, unsigned slot_count) {
    enum { GROUP = 64 };
    uint32_t count = 0;
    for (const uint32_t *group = slots; group < slots + slot_count; group += GROUP)
        for (unsigned index = 0; index < GROUP; index++)
            count += starts_block(group[index]);
    return count;
}

// Counts the blocks of each page of the heap or, once there are nodes, places them.
static void read_slots(struct span part, void *argument) {
    const struct leaf *leaf = argument;
    enum domain domain = leaf_domain(leaf->key);
    unsigned granule = granule_bits(domain), slot_count = 1 << (PAGE_BITS - granule);
    bool is_glibcs = granule > GRANULE_BITS;
    for (const uint32_t *slots = (uint32_t *)part.start; slots < (uint32_t *)part.end; slots += slot_count) {
        uintptr_t page = leaf_start(leaf->key, granule) + ((uintptr_t)(slots - leaf->slots) << granule);
        uint32_t count = page >> ADDRESS_BITS ? 0 : count_starts(slots, slot_count);
        if (!count)
            continue;
        if (!nodes.all) {
            count_blocks((struct span){page, page + (1 << PAGE_BITS) + HASHED_FROM_BYTES}, count);
            continue;
        }
        uint8_t starts[1 << (PAGE_BITS - GRANULE_BITS)];
        for (unsigned index = 0, found = 0; found < count; index++) {
            starts[found] = index;
            found += starts_block(slots[index]);
        }
        struct node *first = make_room(page, count);
        for (uint32_t number = 0; number < count; number++) {
            const uint32_t *slot = slots + starts[number];
            uintptr_t address = page + ((uintptr_t)starts[number] << granule);
            const uint32_t *next =
                slot + 1 < leaf->slots + LEAF_SLOTS ? slot + 1 : find_slot(domain, address + (1 << granule));
            fill_node(first + number, block_in_slot(address, *slot, next ? *next : 0), is_glibcs, is_glibcs);
        }
        merge_with_later(first, first + count);
    }
}

static void read_block_map(void) {
    const struct table_slot *slots = table_slots(shadow_leaves.slots_and_shift);
    for (size_t index = 0; slots && index <= table_mask(shadow_leaves.slots_and_shift); index++) {
        struct leaf leaf = {(uint32_t *)slots[index].value, slots[index].key};
        if (leaf.slots)
            visit_written_parts((struct span){(uintptr_t)leaf.slots, (uintptr_t)(leaf.slots + LEAF_SLOTS)}, read_slots,
                                &leaf);
    }
    slots = table_slots(hashed_blocks.slots_and_shift);
    for (size_t index = 0; slots && index <= table_mask(hashed_blocks.slots_and_shift); index++) {
        struct live_block block = hashed_block(slots[index]);
        if (!block.address || !block.stack || block.address >> ADDRESS_BITS)
            continue;
        if (!nodes.all) {
            count_blocks((struct span){block.address, block.address + block.size_bytes + 1}, 1);
            continue;
        }
        struct node *node = make_room(block.address, 1);
        fill_node(node, block, granule_bits(hashed_domain(slots[index])) > GRANULE_BITS, false);
        merge_with_later(node, node + 1);
    }
}

// Each page's count becomes the index after its last node. Placing the nodes then brings it down to the first.
static void sum_counts(void) {
    uint32_t next = 1;
    for (uintptr_t address = nodes.span.start & -(1ULL << AREA_BITS); address <= nodes.span.end;) {
        uint32_t *firsts = area_slot(address)->firsts;
        if (firsts) {
            for (size_t page = 0; page <= AREA_PAGES; page++)
                firsts[page] = next += firsts[page];
            address += 1 << AREA_BITS;
            continue;
        }
        uintptr_t nearest = UINTPTR_MAX >> AREA_BITS;
        for (const struct area *area = nodes.areas; area <= nodes.areas + nodes.area_mask; area++)
            if (area->number > address >> AREA_BITS && area->number - 1 < nearest)
                nearest = area->number - 1;
        address = nearest << AREA_BITS;
    }
}

static uint64_t chunk_bytes(uint64_t size_bytes) {
    return size_bytes + 8 < LEAST_CHUNK_BYTES ? LEAST_CHUNK_BYTES : (size_bytes + 8 + 15) & -16;
}

static bool is_chunk_of(uintptr_t address, uint64_t size_bytes) {
    uint64_t header = ((uint64_t *)address)[-1], least_bytes = chunk_bytes(size_bytes);
    return !(header & CHUNK_IS_MAPPED) && (header & ~CHUNK_FLAGS) - least_bytes <= LEAST_CHUNK_BYTES && !(header & 8);
}

// The block map knows glibc's blocks only to 32 bytes. Their headers tell the rest, unless data looks like a header.
static void find_true_starts(void *next) {
    for (struct node **at = next; *at <= nodes.all + nodes.block_count; frozen_progress++) {
        struct node *node = (*at)++;
        if (!node->is_padded)
            continue;
        __builtin_prefetch((char *)(uintptr_t)node[LOOK_AHEAD].address - 8);
        bool may_be_later = is_chunk_of(node->address + PADDING_BYTES, node->size_bytes);
        bool may_be_here = node->address % page_bytes() == 0 && !region_at(node->address - 1)
                               ? false
                               : is_chunk_of(node->address, node->size_bytes);
        if (may_be_here != may_be_later) {
            node->address += may_be_later * PADDING_BYTES;
            node->is_padded = false;
        }
    }
}

void nodes_list(uint32_t most_older) {
    size_t mapped_areas = 0, slot_count = 64;
    for (const struct region_of_memory *region = workspace->regions; region < workspace->regions + region_count;
         region++)
        mapped_areas += ((region->span.end - region->span.start) >> AREA_BITS) + 2;
    while (slot_count < 2 * mapped_areas && slot_count < MOST_AREAS)
        slot_count *= 2;
    nodes = (struct nodes){.span = {UINTPTR_MAX, 0}, .area_mask = slot_count - 1};
    nodes.areas = frozen_allocate(slot_count, sizeof *nodes.areas);
    read_block_map();
    nodes.count = nodes.block_count;
    nodes.capacity = nodes.block_count + most_older;
    nodes.all = frozen_allocate(nodes.capacity + LOOK_AHEAD + 2, sizeof *nodes.all);
    frozen_expect_full(nodes.all, nodes.block_count * sizeof *nodes.all);
    older_shift = __builtin_clzll(most_older + most_older / 2 + 1);
    older_slots = frozen_allocate(1ULL << (64 - older_shift), sizeof *older_slots);
    if (!nodes.block_count) {
        nodes.span = (struct span){0};
        return;
    }
    sum_counts();
    read_block_map();
    for (struct node *next = nodes.all + 1; !frozen_try(find_true_starts, &next);)
        frozen_progress++;
}

// Other allocators have four sizes for each power of two.
struct span slack_of_node(const struct node *node) {
    struct span span = span_of_node(node);
    uint64_t step_bytes = node->size_bytes <= 128 ? 16 : 1ULL << (61 - __builtin_clzll(node->size_bytes - 1));
    uint64_t usable_bytes =
        node->is_glibcs ? chunk_bytes(node->size_bytes) - 8 : (node->size_bytes + step_bytes - 1) & -step_bytes;
    uintptr_t end = span.end - node->size_bytes + usable_bytes;
    bool is_last = node == nodes.all + nodes.block_count;
    return (struct span){span.end & -8, is_last || end < node[1].address ? end : node[1].address};
}

struct node *node_from(uintptr_t address) {
    size_t low = 1, high = nodes.block_count + 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (nodes.all[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    low -= low > 1 && span_of_node(&nodes.all[low - 1]).end > address;
    return low <= nodes.block_count ? &nodes.all[low] : NULL;
}

struct node *older_node(uintptr_t start) {
    // Neighbours get neighbouring slots, as they are often reached one after the other.
    size_t mask = UINT64_MAX >> older_shift,
           index = ((start >> PAGE_BITS) * 0x9e3779b97f4a7c15 >> older_shift) + start / 32;
    for (; older_slots[index &= mask]; index++)
        if (nodes.all[older_slots[index]].address == start)
            return &nodes.all[older_slots[index]];
    if (nodes.count == nodes.capacity)
        return NULL;
    nodes.all[older_slots[index] = ++nodes.count].address = start;
    return &nodes.all[nodes.count];
}
