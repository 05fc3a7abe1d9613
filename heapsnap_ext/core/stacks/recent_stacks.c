// See recent_stacks.h.
#include "stacks/recent_stacks.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/memory.h"

enum { WALKS_BEFORE_REMEMBERING = 256, MOST_CHECKS = 160, MOST_OWN_STACK_BYTES = 16 << 20, PAGE_BYTES = 4096 };
enum { MOST_SHAPE_OFFSETS = MOST_CHECKS * (HASH_LANES + 1) };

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

// A shape that is not in its set yet. Its offsets stand after those that are in use.
struct draft {
    struct shape shape;
    uint32_t offset_count;
};

HOT uintptr_t page_of(const struct stack_check *check) { return (uintptr_t)check->address / PAGE_BYTES; }

// From the last walk's checks, innermost first.
static bool draft_shape(struct recent_stacks *recent, const struct native_walker *walker, struct draft *draft) {
    const struct native_level *innermost = &walker->levels[walker->level_count - 1];
    if (!innermost->check_count || innermost->check_count > MOST_CHECKS)
        return false;
    bool is_own = extend_own_stack(recent, innermost->sp);
    if (is_own && walker->levels->sp > recent->own_stack.end)
        return false;
    if (recent->offset_count + MOST_SHAPE_OFFSETS > SHAPE_OFFSETS)
        clear_tables(recent);
    uint16_t *start = recent->tables->offsets + recent->offset_count, *next = start;
    uint16_t first_rounds = 0, *rounds = &first_rounds;
    uintptr_t all_bits = 0;
    for (const struct stack_check *check = walker->checks + innermost->check_count; check > walker->checks;) {
        uint16_t *stage = next;
        do {
            uintptr_t offset = ((uintptr_t)(--check)->address - innermost->sp) / sizeof(uintptr_t);
            *next++ = offset;
            all_bits |= offset;
        } while (check > walker->checks && (is_own || page_of(check - 1) == page_of(check)));
        while ((next - stage) % HASH_LANES)
            *next++ = *stage;
        *rounds = (next - stage) / HASH_LANES;
        *(rounds = next++) = 0;
    }
    uintptr_t pc = is_own ? innermost->pc : ~innermost->pc;
    *draft = (struct draft){{pc, innermost->sp, recent->offset_count, first_rounds, innermost->needs_fp}, next - start};
    return all_bits <= UINT16_MAX;
}

static bool is_drafted(const struct shape_tables *tables, const struct shape *shape, const struct draft *draft) {
    const struct shape *new = &draft->shape;
    const uint16_t *offsets = tables->offsets;
    return shape->pc == new->pc && shape->sp == new->sp && shape->rounds == new->rounds &&
           shape->needs_fp == new->needs_fp &&
           !memcmp(offsets + shape->start, offsets + new->start, draft->offset_count * sizeof *offsets);
}

static const struct shape *keep_shape(struct recent_stacks *recent, struct shape *set, const struct draft *draft) {
    int way = 0;
    for (; way < SHAPE_WAYS && set[way].pc; way++)
        if (is_drafted(recent->tables, &set[way], draft))
            return &set[way];
    way = way < SHAPE_WAYS ? way : (int)(recent->walk_count * 0x9e3779b9 >> 16) % SHAPE_WAYS;
    recent->offset_count += draft->offset_count;
    set[way] = draft->shape;
    return &set[way];
}

// Goes through a shape's stages while their hashes are known. If the stack is given, it makes them known.
READS_ANY_FRAME HOT uint32_t follow_stages(struct shape_tables *tables, const struct shape *shape,
                                           const struct caller *caller, uint32_t given_stack) {
    const uint16_t *offsets = tables->offsets + shape->start;
    uint64_t hash = seed_of(shape, caller);
    uint32_t stack = HS_STACK_NONE;
    for (size_t rounds = shape->rounds; rounds; rounds = *offsets++) {
        hash = hash_stage(hash, offsets, rounds, caller->sp);
        offsets += rounds * HASH_LANES;
        if (given_stack)
            *entry_for(tables, hash) = hash >> HS_STACK_BITS << HS_STACK_BITS | given_stack;
        if (!(stack = stack_of_hash(tables, hash)))
            break;
    }
    return stack;
}

READS_ANY_FRAME static uint32_t find_coroutine_stack(const struct recent_stacks *recent, const struct caller *caller) {
    if (!recent->own_stack.end || recent->generation != LOAD(module_generation))
        return HS_STACK_NONE;
    const struct shape *set = shapes_for(recent->tables, caller);
    uint32_t stack = HS_STACK_NONE;
    for (const struct shape *shape = set; !stack && shape < set + SHAPE_WAYS; shape++)
        if (shape->pc == ~caller->pc && shape->sp == (uint32_t)caller->sp)
            stack = follow_stages(recent->tables, shape, caller, HS_STACK_NONE);
    return stack;
}

READS_ANY_FRAME uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker,
                                            const struct caller *caller) {
    uint32_t stack = span_holds(recent->own_stack, caller->sp) ? HS_STACK_NONE : find_coroutine_stack(recent, caller);
    if (stack)
        return stack;
    native_walk(walker, caller);
    uint32_t logged_stacks = walker->path.logged_stacks;
    stack = stack_of_path(&walker->path);
    bool is_new = walker->path.logged_stacks != logged_stacks; // most such are never seen again
    if (is_new || ++recent->walk_count < WALKS_BEFORE_REMEMBERING)
        return stack;
    if (!recent->own_stack.end && !start_remembering(recent))
        return stack;
    if (UNLIKELY(recent->generation != walker->generation)) {
        clear_tables(recent);
        recent->generation = walker->generation;
    }
    struct draft draft;
    if (walker->reusable_count && draft_shape(recent, walker, &draft))
        follow_stages(recent->tables, keep_shape(recent, shapes_for(recent->tables, caller), &draft), caller, stack);
    return stack;
}
