// Tells how a thread uses its blocks: which are temporary, which are replaced by larger ones, and how long they live.
//
// It keeps nothing for each block, except for the few whose lifetimes are measured.
#pragma once

#include "heap/blocks.h"

enum { STACK_HISTORIES = 512 };

// Stacks whose numbers are STACK_HISTORIES apart share one.
struct stack_history {
    uint32_t last_size_bytes;
    uint16_t untimed_blocks; // so many more pass before one is timed
    uint16_t timed_blocks;
};

// Only its thread uses it.
struct churn_watch {
    uintptr_t newest_block; // 0 once the thread has freed any block
    uint64_t sample_budget; // what was left of it after the newest block; unsampled allocations lower it
    uint64_t random;
    struct stack_history histories[STACK_HISTORIES];
};

HOT struct stack_history *history_of(struct churn_watch *watch, uint32_t stack) {
    return &watch->histories[stack % STACK_HISTORIES];
}

HOT bool churn_wants_timing(struct churn_watch *watch, uint32_t stack) {
    return !history_of(watch, stack)->untimed_blocks;
}

// Schedules the stack's next timed block, and returns how many blocks this one stands for.
uint16_t churn_begin_timing(struct churn_watch *watch, uint32_t stack);

HOT void churn_note_allocation(struct churn_watch *watch, uintptr_t address, struct block block) {
    struct stack_history *history = history_of(watch, block.stack);
    history->untimed_blocks--;
    history->last_size_bytes = block.size_bytes;
    watch->newest_block = address;
}

// HS_EVENT_TEMPORARY if the thread has neither allocated nor freed since it got this block, and otherwise 0.
HOT uint32_t churn_note_free(struct churn_watch *watch, uintptr_t address) {
    uint32_t flag = watch->newest_block == address ? HS_EVENT_TEMPORARY : 0;
    watch->newest_block = 0;
    return flag;
}

// A vector goes from n bytes to 2n, and a string, which ends with a zero byte, to 2n - 1.
HOT bool is_doubled(uint64_t size_bytes, uint64_t new_size_bytes) { return (new_size_bytes + 1) / 2 == size_bytes; }

// A quick test that most freed blocks fail.
HOT bool churn_may_be_outgrown(struct churn_watch *watch, struct block block) {
    return is_doubled(block.size_bytes, history_of(watch, block.stack)->last_size_bytes);
}

// These need the caller to be in the core.
struct thread;
// Counts a step of growth if the freed block's own stack has just allocated one of twice its size.
void churn_count_if_outgrown(struct thread *thread, struct block block);
void churn_count_growth(struct thread *thread, uint32_t stack, uint64_t copied_bytes);
// `sign` is 1 as a timed block is allocated and -1 as it is freed.
void churn_time_block(struct thread *thread, struct block block, int sign);
