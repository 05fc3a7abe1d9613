// What a hook calls to count a block. None of it allocates or changes errno.
#pragma once

#include "heap/blocks.h"
#include "heap/capture.h"
#include "heap/events.h"
#include "heap/pools.h"

// A hook that lets the call pass needs no frame, so the recording is a function of its own. If the compiler does not
// jump to it, the hook's frame is one more for the walk to hide.
#define RECORDING __attribute__((noinline)) static

HOT int32_t extra_bytes_of(enum domain domain, uint64_t size_bytes) {
    if (domain != DOMAIN_MALLOC)
        return domain == DOMAIN_PYTHON ? -size_bytes & 15 : 0;
    uint32_t alignment_bytes = session.config.alignment_bytes;
    return session.config.heap_admin_bytes + (size_bytes ? -size_bytes & (alignment_bytes - 1) : alignment_bytes);
}

// `sign` is 1 for a new block and -1 for a freed one.
HOT struct hs_event exact_event(enum domain domain, struct block block, int sign, uint64_t stamp) {
    return (struct hs_event){.stamp = stamp,
                             .size_bytes = sign * (int64_t)block.size_bytes,
                             .extra_bytes = sign * extra_bytes_of(domain, block.size_bytes),
                             .blocks = sign,
                             .stack = block.stack};
}

// A block that is on its way through realloc: out of the block map, but still in the counts.
struct old_block {
    struct block block;
    enum domain domain;
    uintptr_t address;
    uint64_t session_id;
    uint32_t temporary_flag;
};

// These need the caller to be in the core. A `stack` of HS_STACK_NONE has not been captured yet.
void record_new_block(struct thread *thread, enum domain domain, uintptr_t address, uint64_t size_bytes,
                      const struct caller *caller, uint32_t stack, const struct old_block *old);
void record_freed_block(struct thread *thread, enum domain domain, uintptr_t address, uint32_t *slot);

// After the allocator has answered; `address` is NULL if it failed.
HOT void record_allocation(enum domain domain, void *address, size_t size_bytes, const struct caller *caller) {
    struct thread *thread = enter_core();
    if (UNLIKELY(!thread))
        return;
    uint32_t *slot = find_recent_slot(thread->recent_leaves, domain, (uintptr_t)address);
    __builtin_prefetch(slot, 1);
    uint32_t stack = LIKELY(LOAD(session.is_plain) && address) ? capture_stack(thread, caller) : HS_STACK_NONE;
    if (LIKELY(stack > HS_STACK_IGNORED && !churn_wants_timing(&thread->churn, stack) &&
               blocks_put_quickly(slot, stack, size_bytes))) {
        struct block block = {.stack = stack, .size_bytes = size_bytes};
        churn_note_allocation(&thread->churn, (uintptr_t)address, block);
        events_write(thread, exact_event(domain, block, 1, events_stamp(thread)));
        events_publish(thread);
    } else {
        record_new_block(thread, domain, (uintptr_t)address, size_bytes, caller, stack, NULL);
    }
    leave_core();
}

// Whether a free can go straight to the allocator.
HOT bool is_unsampled(const void *address) {
    return session.config.sample_bytes && !may_be_hashed((uintptr_t)address);
}

// Before the allocator gets the block back, as another thread may then be given its address.
HOT void record_free(enum domain domain, void *address) {
    // A forked child that only frees what it inherited needs no session.
    struct thread *thread = LIKELY(LOAD(process_page.session_id) != SESSION_UNSTARTED) ? enter_core() : NULL;
    if (UNLIKELY(!thread))
        return;
    uint32_t *slot = find_recent_slot(thread->recent_leaves, domain, (uintptr_t)address);
    __builtin_prefetch(slot, 1); // a stamp waits for earlier loads, but not for this
    uint64_t stamp = events_stamp(thread);
    if (UNLIKELY(python_has_ended()))
        return leave_core();
    uint32_t value = slot ? *slot : 0;
    struct block block = unpack_slot(value);
    if (LIKELY(is_whole_in_slot(value) && block.stack > HS_STACK_IGNORED && LOAD(session.is_plain) &&
               !churn_may_be_outgrown(&thread->churn, block))) {
        *slot = 0;
        struct hs_event event = exact_event(domain, block, -1, stamp);
        event.kind = churn_note_free(&thread->churn, (uintptr_t)address);
        events_write(thread, event);
        events_publish(thread);
    } else if (value || may_be_hashed((uintptr_t)address)) {
        record_freed_block(thread, domain, (uintptr_t)address, slot);
    }
    leave_core();
}

// Around a realloc. `address` is what it returned; `is_freed` says that a NULL means the old block is gone.
void record_before_resize(struct old_block *old, enum domain domain, void *old_address);
void record_after_resize(struct old_block *old, enum domain domain, void *address, size_t size_bytes, bool is_freed,
                         const struct caller *caller);
