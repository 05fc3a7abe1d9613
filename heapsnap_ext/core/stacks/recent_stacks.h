// Knows a thread's recent native stacks without walking them.
//
// A walk depends on a few words of the stack, mostly return addresses. Their places above the stack pointer are the
// stack's shape. Each caller, known by its address and stack pointer, has few shapes but may have many stacks. So the
// words of a shape are hashed, with no branch on their values, and the hash leads to the stack's number.
#pragma once

#include "base/loader.h"
#include "stacks/modules.h"
#include "stacks/unwind.h"

enum { SHAPE_SET_BITS = 8, SHAPE_WAYS = 4, SHAPE_OFFSETS = 1 << 15, RECENT_STACK_BITS = 12, HASH_LANES = 4 };

struct shape {
    uintptr_t pc;
    uint32_t sp; // its low bits, which are enough within one stack
    uint16_t start; // in `offsets`
    uint8_t rounds; // each has HASH_LANES offsets
    bool needs_fp;
};

struct shape_tables {
    struct shape sets[1 << SHAPE_SET_BITS][SHAPE_WAYS];
    uint64_t stacks[1 << RECENT_STACK_BITS]; // a hash, with the stack's number in place of its low bits
    uint16_t offsets[SHAPE_OFFSETS];         // in words; when they run out, all is forgotten
};

struct recent_stacks {
    struct shape_tables *tables; // NULL until the thread has walked often enough to be worth the memory
    // The part of the thread's own stack that is known to be readable. Only there can words be read unchecked: a
    // coroutine's stack may have been replaced by a smaller one.
    struct span own_stack;
    bool has_reached_guard;
    uint32_t generation, walk_count, offset_count;
};

HOT struct shape *shapes_for(struct shape_tables *tables, const struct caller *caller) {
    return tables->sets[(caller->pc ^ caller->sp << 4) * 0x9e3779b97f4a7c15 >> (64 - SHAPE_SET_BITS)];
}

HOT bool is_shape_of(const struct shape *shape, const struct caller *caller) {
    return shape->pc == caller->pc && shape->sp == (uint32_t)caller->sp;
}

HOT uint64_t fold(uint64_t first, uint64_t second) {
    unsigned __int128 product = (unsigned __int128)first * second;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

READS_ANY_FRAME HOT uint64_t hash_shape(const struct shape_tables *tables, const struct shape *shape,
                                        const struct caller *caller) {
    const uint64_t factor = 0xd6e8feb86659fd93;
    const uintptr_t *words = (const uintptr_t *)caller->sp;
    const uint16_t *offset = tables->offsets + shape->start, *end = offset + shape->rounds * HASH_LANES;
    uint64_t a = shape->start + 0xa0761d6478bd642f, b = (shape->needs_fp ? caller->fp * factor : 0) + 0xe7037ed1a0b428db;
    uint64_t c = 0x8ebc6af09c88c6e3, d = 0x589965cc75374cc3;
    a *= factor;
    do {
        a = (a ^ words[offset[0]]) * factor, b = (b ^ words[offset[1]]) * factor;
        c = (c ^ words[offset[2]]) * factor, d = (d ^ words[offset[3]]) * factor;
    } while ((offset += HASH_LANES) != end);
    return fold(a, b) + fold(c, d);
}

HOT uint64_t *entry_for(struct shape_tables *tables, uint64_t hash) {
    return &tables->stacks[hash % (1 << RECENT_STACK_BITS)];
}

// HS_STACK_NONE if it is not among them.
READS_ANY_FRAME INLINE_UNLESS_SANITIZED uint32_t find_recent_stack(const struct recent_stacks *recent,
                                                                   const struct caller *caller) {
    if (UNLIKELY(!span_holds(recent->own_stack, caller->sp) || recent->generation != LOAD(module_generation)))
        return HS_STACK_NONE;
    const struct shape *set = shapes_for(recent->tables, caller);
    for (const struct shape *shape = set; shape < set + SHAPE_WAYS; shape++) {
        if (!is_shape_of(shape, caller))
            continue;
        uint64_t hash = hash_shape(recent->tables, shape, caller), entry = *entry_for(recent->tables, hash);
        if (LIKELY(!((entry ^ hash) >> HS_STACK_BITS)))
            return entry % (1 << HS_STACK_BITS);
    }
    return HS_STACK_NONE;
}

// Walks the stack, numbers it and remembers it.
uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker, const struct caller *caller);
// For a thread's share that passes to another thread, or that an interruption may have left half changed.
void recent_stacks_forget(struct recent_stacks *recent);
