// See churn.h.
#include "heap/churn.h"

#include "heap/events.h"
#include "heap/sampling.h"

// A stack's first blocks are all timed, so that rare stacks have lifetimes too. In the end one in 1,025 is.
enum { STEADY_TIMED_BLOCKS = 64 };
// A vector makes its new element, which may allocate, before it frees its old buffer.
enum { MOST_EVENTS_WHILE_GROWING = 8 };

static uint16_t mean_spacing(const struct stack_history *history) {
    return 1 + history->timed_blocks * history->timed_blocks / 4;
}

uint16_t churn_begin_timing(struct churn_watch *watch, uint32_t stack) {
    struct stack_history *history = history_of(watch, stack);
    uint16_t weight = mean_spacing(history);
    history->timed_blocks += history->timed_blocks < STEADY_TIMED_BLOCKS;
    // A fixed spacing would keep step with the program's loops.
    history->untimed_blocks = 1 + next_random(&watch->random) % (2 * mean_spacing(history) - 1);
    return weight;
}

static void add_remark(struct thread *thread, struct hs_event event) {
    thread->net_bytes -= event.size_bytes; // the heap does not change
    events_add(thread, event, (struct hs_event){0});
}

void churn_count_growth(struct thread *thread, uint32_t stack, uint64_t copied_bytes) {
    add_remark(thread, (struct hs_event){.size_bytes = copied_bytes, .stack = stack, .kind = HS_EVENT_REGROWN});
}

void churn_count_if_outgrown(struct thread *thread, struct block block) {
    for (uint64_t back = 1; back <= MOST_EVENTS_WHILE_GROWING && back <= thread->head; back++) {
        const struct hs_event *event = &thread->ring->events[(thread->head - back) % HS_RING_EVENTS];
        if (event->stack != block.stack || event->kind == HS_EVENT_TIMED)
            continue;
        if (event->size_bytes > (int64_t)block.size_bytes && is_doubled(block.size_bytes, event->size_bytes))
            churn_count_growth(thread, block.stack, block.size_bytes);
        return;
    }
}

void churn_time_block(struct thread *thread, struct block block, int sign) {
    add_remark(thread, (struct hs_event){.size_bytes = clock_ns(),
                                         .blocks = sign * block.timing_weight,
                                         .stack = block.stack,
                                         .kind = HS_EVENT_TIMED});
}
