// Knows a thread's recent native stacks by their innermost registers, so that a busy program's are not walked again.
#pragma once

#include "stacks/modules.h"
#include "stacks/unwind.h"

enum { RECENT_SET_BITS = 6, RECENT_WAYS = 4, MOST_RECENT_CHECKS = 34 };

// The checks of a walk, innermost first, as words above its stack pointer.
struct recent_stack {
    uintptr_t fp, fp_mask;
    uint32_t stack, generation;
    uint16_t check_count, offsets[MOST_RECENT_CHECKS + 1];
    uintptr_t values[MOST_RECENT_CHECKS + 1];
};

struct recent_set {
    _Alignas(64) struct {
        uintptr_t pc, sp;
    } keys[RECENT_WAYS];
    struct recent_stack ways[RECENT_WAYS];
};

struct recent_stacks {
    struct recent_set *sets; // NULL until the thread has walked often enough to be worth the memory
    uint32_t walk_count;
};

HOT struct recent_set *recent_set_for(const struct recent_stacks *recent, const struct caller *caller) {
    return &recent->sets[(caller->pc ^ caller->sp << 4) * 0x9e3779b97f4a7c15 >> (64 - RECENT_SET_BITS)];
}

// HS_STACK_NONE if it is not among them. As in a walk, a word is read only while those inside it hold.
READS_ANY_FRAME static inline uint32_t find_recent_stack(const struct recent_stacks *recent,
                                                         const struct caller *caller) {
    const struct recent_set *set = recent->sets ? recent_set_for(recent, caller) : NULL;
    for (int way = 0; set && way < RECENT_WAYS; way++) {
        const struct recent_stack *known = &set->ways[way];
        if (set->keys[way].pc != caller->pc || set->keys[way].sp != caller->sp ||
            (known->fp ^ caller->fp) & known->fp_mask || known->generation != LOAD(module_generation))
            continue;
        const uintptr_t *words = (const uintptr_t *)caller->sp;
        size_t check = 0;
        // The last value is one that its word cannot have, which ends the loop.
        while (words[known->offsets[check]] == known->values[check])
            check++;
        if (LIKELY(check == known->check_count))
            return known->stack;
    }
    return HS_STACK_NONE;
}

// Walks the stack, numbers it and remembers it.
uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker, const struct caller *caller);
