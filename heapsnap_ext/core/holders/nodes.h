// Every live block as a node of the heap's graph, and the search from an address to its node.
#pragma once

#include "holders/frozen.h"
#include "state/layout.h"

enum { PATH_BITS = 20, PAGE_BITS = 12, AREA_BITS = 24, AREA_PAGES = 1 << (AREA_BITS - PAGE_BITS) };
enum { PADDING_BYTES = 16, LOOK_AHEAD = 16 };

struct node {
    uint64_t address : 48;
    uint64_t type : 16; // in `python_types`: its own, or that of the object that owns it; 0 if neither
    uint64_t size_bytes : 64 - HS_STACK_BITS, stack : HS_STACK_BITS;
    uint32_t path : PATH_BITS; // 0 until it is claimed
    uint32_t is_padded : 1;    // it starts either at `address` or PADDING_BYTES later
    uint32_t is_glibcs : 1;
    uint32_t is_examined : 1, is_object : 1;
    uint32_t is_opaque : 1;    // its owner has said what it refers to
    uint32_t is_namespace : 1; // a dictionary of attributes or globals
    uint32_t is_doubted : 1, is_shared : 1;
    uint32_t is_code : 1;      // a code object, or one of its constants
    uint32_t is_staying : 1;   // the collector would not free it
    uint32_t parent; // the node that claimed or doubted it, or 0 for a root
};

// The index of the first node that starts in each page of an area, or after it.
struct area {
    uintptr_t number; // one more than `address >> AREA_BITS`; 0 in an empty slot
    uint32_t *firsts; // AREA_PAGES + 1 of them
};

extern struct nodes {
    struct node *all; // from 1: the blocks in the order of their addresses, and then the older objects
    uint32_t block_count, count, capacity;
    struct span span; // of all the blocks
    struct area *areas;
    size_t area_mask;
} nodes;

// Reads the block map, and leaves room for so many older objects.
void nodes_list(uint32_t most_older);

HOT uint32_t number_of_node(const struct node *node) { return node - nodes.all; }

HOT struct span span_of_node(const struct node *node) {
    uintptr_t start = node->address;
    return (struct span){start, start + (node->size_bytes ?: 1) + node->is_padded * PADDING_BYTES};
}

HOT struct area *area_slot(uintptr_t address) {
    uintptr_t number = (address >> AREA_BITS) + 1;
    size_t index = number & nodes.area_mask;
    while (nodes.areas[index].number && nodes.areas[index].number != number)
        index = (index + 1) & nodes.area_mask;
    return &nodes.areas[index];
}

// Blocks in one page are mostly of one size, so this is nearly always the address's node. NULL if it can have none.
HOT struct node *guess_node(uintptr_t address) {
    const uint32_t *firsts = span_holds(nodes.span, address) ? area_slot(address)->firsts : NULL;
    if (!firsts)
        return NULL;
    firsts += (address >> PAGE_BITS) % AREA_PAGES;
    uint32_t first = firsts[0], count = firsts[1] - first;
    return nodes.all + first + (count * (address % (1 << PAGE_BITS)) >> PAGE_BITS) - !count;
}

// The block that the address lies in, or NULL.
HOT struct node *node_at(uintptr_t address) {
    struct node *node = guess_node(address);
    if (!node)
        return NULL;
    while (node < nodes.all + nodes.block_count && node[1].address <= address)
        node++;
    while (node->address > address)
        node--;
    return address < span_of_node(node).end ? node : NULL;
}

// A scan waits mostly for memory, so it asks for what a word may point to well before it follows the word.
HOT void prefetch_target(uintptr_t word) {
    const struct node *node = guess_node(word);
    if (node) {
        __builtin_prefetch(node - 1);
        __builtin_prefetch(node + 1);
        if (workspace->has_python)
            __builtin_prefetch((void *)word);
    }
}

HOT void prefetch_targets(const struct node *node, size_t most_words) {
    const uintptr_t *words = (uintptr_t *)(uintptr_t)(node->address & -8);
    size_t count = node->size_bytes / 8 < most_words ? node->size_bytes / 8 : most_words;
    for (size_t index = 0; index < count; index++)
        prefetch_target(words[index]);
}

// What lies between its end and the end of what its allocator gave it. A program may use that too.
struct span slack_of_node(const struct node *node);

// The first block that ends after the address, or NULL.
struct node *node_from(uintptr_t address);

// The node of a Python object that the block map lacks. It is new if its `is_examined` is 0, and NULL past the limit.
struct node *older_node(uintptr_t start);
