// Knows a thread's recent native stacks without walking them.
//
// A walk depends on a few words of the stack, mostly return addresses. Their places above the stack pointer are the
// stack's shape. Each caller, known by its address and stack pointer, has few shapes but may have many stacks. So the
// words of a shape are hashed, with no branch on their values, and the hash leads to the stack's number.
//
// That reads words which may not belong to this stack, and is safe only within the thread's own. A coroutine's stack
// may have been replaced by a smaller one. There a shape has a stage for each page, and a stage is read only once the
// hash of those before it is known, which proves that the stack goes on into that page.
#pragma once

#include "base/loader.h"
#include "stacks/modules.h"
#include "stacks/unwind.h"

enum { SHAPE_SET_BITS = 8, SHAPE_WAYS = 4, SHAPE_OFFSETS = 1 << 15, RECENT_STACK_BITS = 12, HASH_LANES = 4 };

struct shape {
    uintptr_t pc;   // inverted on a coroutine's stack
    uint32_t sp;    // its low bits
    uint16_t start; // in `offsets`, where each stage's are followed by the next stage's rounds, or by 0
    uint8_t rounds; // of the first stage; each has HASH_LANES offsets
    bool needs_fp;
};

struct shape_tables {
    struct shape sets[1 << SHAPE_SET_BITS][SHAPE_WAYS];
    uint64_t stacks[1 << RECENT_STACK_BITS]; // a hash, with the stack's number in place of its low bits
    uint16_t offsets[SHAPE_OFFSETS];         // in words; when they run out, all is forgotten
};

struct recent_stacks {
    struct shape_tables *tables; // NULL until the thread has walked often enough to be worth the memory
    struct span own_stack;       // the part that is known to be readable
    bool has_reached_guard;
    uint32_t generation, walk_count, offset_count;
};

HOT struct shape *shapes_for(struct shape_tables *tables, const struct caller *caller) {
    return tables->sets[(caller->pc ^ caller->sp << 4) * 0x9e3779b97f4a7c15 >> (64 - SHAPE_SET_BITS)];
}

HOT uint64_t fold(uint64_t first, uint64_t second) {
    unsigned __int128 product = (unsigned __int128)first * second;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#define HASH_FACTOR 0xd6e8feb86659fd93

HOT uint64_t seed_of(const struct shape *shape, const struct caller *caller) {
    return shape->start ^ (shape->needs_fp ? caller->fp << 16 : 0);
}

// The lanes let the multiplications overlap.
READS_ANY_FRAME HOT uint64_t hash_stage(uint64_t seed, const uint16_t *offset, size_t rounds, uintptr_t sp) {
    const uintptr_t *words = (const uintptr_t *)sp;
    uint64_t a = fold(seed ^ 0xa0761d6478bd642f, HASH_FACTOR), b = 0xe7037ed1a0b428db;
    uint64_t c = 0x8ebc6af09c88c6e3, d = 0x589965cc75374cc3;
    do {
        a = (a ^ words[offset[0]]) * HASH_FACTOR, b = (b ^ words[offset[1]]) * HASH_FACTOR;
        c = (c ^ words[offset[2]]) * HASH_FACTOR, d = (d ^ words[offset[3]]) * HASH_FACTOR;
        offset += HASH_LANES;
    } while (--rounds);
    return fold(a, b) + fold(c, d);
}

HOT uint64_t *entry_for(struct shape_tables *tables, uint64_t hash) {
    return &tables->stacks[hash % (1 << RECENT_STACK_BITS)];
}

HOT uint32_t stack_of_hash(struct shape_tables *tables, uint64_t hash) {
    uint64_t entry = *entry_for(tables, hash);
    return LIKELY(!((entry ^ hash) >> HS_STACK_BITS)) ? entry % (1 << HS_STACK_BITS) : HS_STACK_NONE;
}

// HS_STACK_NONE if it is not among them, or not on the thread's own stack.
READS_ANY_FRAME INLINE_UNLESS_SANITIZED uint32_t find_recent_stack(const struct recent_stacks *recent,
                                                                   const struct caller *caller) {
    if (UNLIKELY(!span_holds(recent->own_stack, caller->sp) || recent->generation != LOAD(module_generation)))
        return HS_STACK_NONE;
    struct shape_tables *tables = recent->tables;
    const struct shape *set = shapes_for(tables, caller);
    for (const struct shape *shape = set; shape < set + SHAPE_WAYS; shape++) {
        if (shape->pc != caller->pc || shape->sp != (uint32_t)caller->sp)
            continue;
        uint64_t hash = hash_stage(seed_of(shape, caller), tables->offsets + shape->start, shape->rounds, caller->sp);
        uint32_t stack = stack_of_hash(tables, hash);
        if (LIKELY(stack))
            return stack;
    }
    return HS_STACK_NONE;
}

// For the others. Unless it is a coroutine's recent stack, this walks it, numbers it and remembers it.
uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker, const struct caller *caller);
// For a thread's share that passes to another thread, or that an interruption may have left half changed.
void recent_stacks_forget(struct recent_stacks *recent);
