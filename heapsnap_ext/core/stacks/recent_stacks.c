// See recent_stacks.h.
#include "stacks/recent_stacks.h"

#include "base/memory.h"

enum { WALKS_BEFORE_REMEMBERING = 256 };

static void remember(struct recent_set *set, int way, const struct native_walker *walker, uint32_t stack) {
    const struct native_level *innermost = &walker->levels[walker->level_count - 1];
    struct recent_stack *known = &set->ways[way];
    uint32_t count = innermost->check_count;
    set->keys[way].pc = 0;
    for (uint32_t index = 0; index < count; index++) {
        const struct stack_check *check = &walker->checks[count - 1 - index];
        uintptr_t offset = ((uintptr_t)check->address - innermost->sp) / sizeof(uintptr_t);
        if (offset > UINT16_MAX)
            return;
        known->offsets[index] = offset;
        known->values[index] = check->value;
    }
    known->offsets[count] = known->offsets[0];
    known->values[count] = ~known->values[0];
    known->check_count = count, known->stack = stack, known->generation = walker->generation;
    known->fp = innermost->fp, known->fp_mask = innermost->needs_fp ? UINTPTR_MAX : 0;
    set->keys[way].pc = innermost->pc, set->keys[way].sp = innermost->sp;
}

uint32_t learn_recent_stack(struct recent_stacks *recent, struct native_walker *walker, const struct caller *caller) {
    native_walk(walker, caller);
    uint32_t stack = stack_of_path(&walker->path);
    if (++recent->walk_count == WALKS_BEFORE_REMEMBERING && !recent->sets)
        recent->sets = memory_take(sizeof *recent->sets << RECENT_SET_BITS);
    uint32_t count = walker->reusable_count ? walker->levels[walker->level_count - 1].check_count : 0;
    if (recent->sets && count && count <= MOST_RECENT_CHECKS)
        remember(recent_set_for(recent, caller), (recent->walk_count * 0x9e3779b9 >> 16) % RECENT_WAYS, walker, stack);
    return stack;
}
