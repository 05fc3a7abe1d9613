// See recent_stacks.h.
#include "stacks/recent_stacks.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/memory.h"

enum { WALKS_BEFORE_REMEMBERING = 256, MOST_CHECKS = 160, MOST_OWN_STACK_BYTES = 16 << 20, PAGE_BYTES = 4096 };

void recent_stacks_forget(struct recent_stacks *recent) { *recent = (struct recent_stacks){.tables = recent->tables}; }

static void clear_tables(struct recent_stacks *recent) {
    memset(recent->tables, 0, offsetof(struct shape_tables, offsets));
    recent->offset_count = 0;
}

// The kernel puts the random bytes above the main thread's first frame, and glibc puts another's descriptor there.
static uintptr_t own_stack_top(void) {
    return SYSCALL(gettid) == SYSCALL(getpid) ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
}

static bool start_remembering(struct recent_stacks *recent) {
    if (recent->tables)
        clear_tables(recent);
    else if (!(recent->tables = memory_map(sizeof *recent->tables)))
        return false;
    uintptr_t top = own_stack_top();
    recent->own_stack = (struct span){top, top};
    return true;
}

// Whether the address lies in the thread's own stack, which reaches down from its top to the first hole.
static bool extend_own_stack(struct recent_stacks *recent, uintptr_t sp) {
    struct span *own = &recent->own_stack;
    while (sp < own->start && own->end - sp <= MOST_OWN_STACK_BYTES && !recent->has_reached_guard) {
        uintptr_t page = (own->start - 1) & -PAGE_BYTES;
        if (is_readable(page))
            own->start = page;
        else
            recent->has_reached_guard = true;
    }
    return span_holds(*own, sp);
}

// Writes the last walk's offsets after those that are in use, and repeats the first to fill the last round.
static bool draft_shape(struct recent_stacks *recent, const struct native_walker *walker, struct shape *shape) {
    const struct native_level *innermost = &walker->levels[walker->level_count - 1];
    uint32_t count = innermost->check_count, rounds = (count + HASH_LANES - 1) / HASH_LANES;
    if (!count || count > MOST_CHECKS || walker->levels->sp > recent->own_stack.end)
        return false;
    if (recent->offset_count + rounds * HASH_LANES > SHAPE_OFFSETS)
        clear_tables(recent);
    uint16_t *offsets = recent->tables->offsets + recent->offset_count;
    uintptr_t all_bits = 0;
    for (uint32_t index = 0; index < count; index++) {
        uintptr_t offset = ((uintptr_t)walker->checks[index].address - innermost->sp) / sizeof(uintptr_t);
        offsets[index] = offset;
        all_bits |= offset;
    }
    for (uint32_t index = count; index < rounds * HASH_LANES; index++)
        offsets[index] = offsets[0];
    *shape = (struct shape){innermost->pc, innermost->sp, recent->offset_count, rounds, innermost->needs_fp};
    return all_bits <= UINT16_MAX;
}

static bool is_same_shape(const struct shape_tables *tables, const struct shape *one, const struct shape *other) {
    return one->pc == other->pc && one->sp == other->sp && one->rounds == other->rounds &&
           one->needs_fp == other->needs_fp &&
           !memcmp(tables->offsets + one->start, tables->offsets + other->start,
                   one->rounds * HASH_LANES * sizeof *tables->offsets);
}

static const struct shape *keep_shape(struct recent_stacks *recent, struct shape *set, const struct shape *draft) {
    int way = 0;
    for (; way < SHAPE_WAYS && set[way].pc; way++)
        if (is_same_shape(recent->tables, &set[way], draft))
            return &set[way];
    way = way < SHAPE_WAYS ? way : (int)(recent->walk_count * 0x9e3779b9 >> 16) % SHAPE_WAYS;
    recent->offset_count += draft->rounds * HASH_LANES;
    set[way] = *draft;
    return &set[way];
}

READS_ANY_FRAME uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker,
                                            const struct caller *caller) {
    native_walk(walker, caller);
    uint32_t logged_stacks = walker->path.logged_stacks, stack = stack_of_path(&walker->path);
    bool is_new = walker->path.logged_stacks != logged_stacks; // most such are never seen again
    if (is_new || ++recent->walk_count < WALKS_BEFORE_REMEMBERING)
        return stack;
    if (!recent->own_stack.end && !start_remembering(recent))
        return stack;
    if (UNLIKELY(recent->generation != walker->generation)) {
        clear_tables(recent);
        recent->generation = walker->generation;
    }
    struct shape draft;
    if (walker->reusable_count && extend_own_stack(recent, caller->sp) && draft_shape(recent, walker, &draft)) {
        const struct shape *shape = keep_shape(recent, shapes_for(recent->tables, caller), &draft);
        uint64_t hash = hash_shape(recent->tables, shape, caller);
        *entry_for(recent->tables, hash) = hash >> HS_STACK_BITS << HS_STACK_BITS | stack;
    }
    return stack;
}
