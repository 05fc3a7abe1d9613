// See record.h.
#include "heap/record.h"

#include "heap/sampling.h"
#include "heap/stack_use.h"
#include "state/store.h"

HOT struct hs_event event_of(enum domain domain, struct block block, int sign) {
    struct hs_event event = exact_event(domain, block, sign, 0);
    if (UNLIKELY(block.samples)) {
        uint64_t size_bytes = block.samples * session.config.sample_bytes;
        uint64_t blocks = (size_bytes + block.size_bytes / 2) / block.size_bytes;
        int64_t extra_bytes = blocks * extra_bytes_of(domain, block.size_bytes);
        event.size_bytes = sign * (int64_t)size_bytes;
        event.extra_bytes = sign * (extra_bytes < INT32_MAX ? extra_bytes : INT32_MAX);
        event.blocks = sign * (int32_t)blocks;
    }
    return event;
}

static uint32_t temporary_flag(struct thread *thread, uintptr_t address) {
    uint32_t flag = churn_note_free(&thread->churn, address);
    return thread->churn.sample_budget == this_thread.sample_budget ? flag : 0;
}

// Ends the block's lifetime, and gives the event that takes it off the heap.
HOT struct hs_event retire(struct thread *thread, enum domain domain, struct block block, uint32_t temporary_flag) {
    if (UNLIKELY(block.timing_weight))
        churn_time_block(thread, block, -1);
    struct hs_event event = event_of(domain, block, -1);
    event.kind = temporary_flag;
    return event;
}

static void count_free(struct thread *thread, enum domain domain, struct block block, uint32_t temporary_flag) {
    if (session.config.stacks)
        record_stack_use(thread, (uintptr_t)__builtin_frame_address(0));
    if (block.stack > HS_STACK_IGNORED)
        events_add(thread, retire(thread, domain, block, temporary_flag), (struct hs_event){0});
}

void record_freed_block(struct thread *thread, enum domain domain, uintptr_t address, uint32_t *slot) {
    struct block block = blocks_take_at(slot, domain, address);
    if (!block.stack)
        return;
    block = pools_release_host(thread, address, block);
    if (block.stack > HS_STACK_IGNORED && !session.config.sample_bytes && churn_may_be_outgrown(&thread->churn, block))
        churn_count_if_outgrown(thread, block);
    count_free(thread, domain, block, temporary_flag(thread, address));
}

static void record_failure(uint32_t stack, uint64_t size_bytes) {
    uint64_t index = __atomic_fetch_add(&store.header->failure_count, 1, __ATOMIC_RELAXED) % HS_KEPT_FAILURES;
    STORE(store.header->failures[index].stack, stack);
    STORE(store.header->failures[index].size_bytes, size_bytes);
}

static bool remember_slowly(struct thread *thread, enum domain domain, uintptr_t address, struct block block) {
    struct block stale[MOST_STALE];
    bool is_stored = blocks_put(domain, address, block, stale);
    for (int index = 0; index < MOST_STALE; index++)
        if (stale[index].stack)
            count_free(thread, domain, stale[index], 0);
    if (!is_stored)
        __atomic_fetch_add(&store.header->lost_blocks, 1, __ATOMIC_RELAXED);
    return is_stored;
}

HOT bool remember(struct thread *thread, enum domain domain, uintptr_t address, struct block block) {
    bool is_hashed = session.config.sample_bytes || block.timing_weight;
    uint32_t *slot = is_hashed ? NULL : find_recent_slot(thread->recent_leaves, domain, address);
    return blocks_put_quickly(slot, block.stack, block.size_bytes) || remember_slowly(thread, domain, address, block);
}

// Whether the options let the block be counted. It sets the block's samples.
HOT bool is_wanted(struct thread *thread, struct block *block) {
    const struct hs_config *config = &session.config;
    if (!config->heap || config->pages_as_heap || LOAD(session.pauses) > 0)
        return false;
    return block->size_bytes >= config->sample_bytes || (block->samples = count_samples(thread, block->size_bytes));
}

HOT void count_allocation(struct thread *thread, enum domain domain, uintptr_t address, struct block block,
                          const struct old_block *old) {
    struct hs_event freed = {0};
    if (old && old->block.stack > HS_STACK_IGNORED) {
        freed = retire(thread, old->domain, old->block, old->temporary_flag);
        freed.kind |= HS_EVENT_RESIZED;
        if (block.size_bytes > old->block.size_bytes && !session.config.sample_bytes)
            churn_count_growth(thread, block.stack, address == old->address ? 0 : old->block.size_bytes);
    }
    churn_note_allocation(&thread->churn, address, block);
    thread->churn.sample_budget = this_thread.sample_budget;
    events_add(thread, freed, event_of(domain, block, 1));
    if (block.timing_weight)
        churn_time_block(thread, block, 1);
}

void record_new_block(struct thread *thread, enum domain domain, uintptr_t address, uint64_t size_bytes,
                      const struct caller *caller, uint32_t stack, const struct old_block *old) {
    if (session.config.stacks)
        record_stack_use(thread, caller->sp);
    if (!address) {
        if (size_bytes && (stack = capture_stack(thread, caller)))
            record_failure(stack, size_bytes);
        return;
    }
    struct block block = {.size_bytes = size_bytes};
    if (is_wanted(thread, &block)) {
        // As in Massif, an ignored block stays ignored wherever it is resized.
        bool was_ignored = old && old->block.stack == HS_STACK_IGNORED;
        block.stack = was_ignored ? HS_STACK_IGNORED : stack ? stack : capture_stack(thread, caller);
        if (block.stack > HS_STACK_IGNORED && churn_wants_timing(&thread->churn, block.stack))
            block.timing_weight = churn_begin_timing(&thread->churn, block.stack);
        if (block.stack && !remember(thread, domain, address, block))
            block.stack = HS_STACK_NONE;
    }
    if (block.stack > HS_STACK_IGNORED)
        count_allocation(thread, domain, address, block, old);
    else if (old)
        count_free(thread, old->domain, old->block, old->temporary_flag);
}

void record_before_resize(struct old_block *old, enum domain domain, void *old_address) {
    *old = (struct old_block){.domain = domain, .address = (uintptr_t)old_address};
    struct thread *thread = old_address && !is_unsampled(old_address) ? enter_core() : NULL;
    if (!thread)
        return;
    if (!python_has_ended()) {
        uint32_t *slot = find_recent_slot(thread->recent_leaves, domain, old->address);
        struct block block = blocks_take_at(slot, domain, old->address);
        old->block = block.stack == HS_STACK_IGNORED ? pools_release_host(thread, old->address, block) : block;
        old->temporary_flag = block.stack ? temporary_flag(thread, old->address) : 0;
    }
    old->session_id = this_thread.session_id;
    leave_core();
}

void record_after_resize(struct old_block *old, enum domain domain, void *address, size_t size_bytes, bool is_freed,
                         const struct caller *caller) {
    if (!old->block.stack && address && (this_thread.inside || passes_unsampled(size_bytes)))
        return;
    struct thread *thread = enter_core();
    if (!thread)
        return;
    if (old->session_id != this_thread.session_id)
        old->block = (struct block){0};
    bool is_kept = !address && !is_freed;
    if (is_kept && old->block.stack && !remember(thread, old->domain, old->address, old->block))
        count_free(thread, old->domain, old->block, 0);
    if (!is_kept && (!address || this_thread.inside))
        count_free(thread, old->domain, old->block, old->temporary_flag);
    else if (!this_thread.inside)
        record_new_block(thread, domain, (uintptr_t)address, size_bytes, caller, HS_STACK_NONE, old);
    leave_core();
}
