// Carries events from each thread's ring to the ledger, in the order that the program's synchronisation fixes.
//
// An event is stamped and published within its hook. So if one event happens before another, it is published before
// the other is stamped, and a batch that takes all published events up to a stamp read beforehand leaves none out.
#pragma once

#include "heap/threads.h"
#include "state/ledger.h"
#include "state/session.h"

// The one thread that may reuse its last stamp, as no other has had an event since. Any thread may clear it.
extern NEAR struct thread *solo_thread;

uint64_t events_new_stamp(void);
void events_flush(struct thread *thread);
// In wall time, applies the events of earlier milliseconds. False if the session has stopped.
bool events_catch_up(struct thread *thread);

HOT uint64_t events_stamp(struct thread *thread) {
    return LIKELY(LOAD(solo_thread) == thread) ? thread->last_stamp : events_new_stamp();
}

// The ring has room for a few events whenever its thread enters the core or returns from `events_publish`.
HOT void events_write(struct thread *thread, struct hs_event event) {
    // Field by field: a copy would load in wide pieces what was just stored in narrow ones, and that stalls.
    struct hs_event *slot = &thread->ring->events[thread->head++ % HS_RING_EVENTS];
    slot->stamp = event.stamp, slot->size_bytes = event.size_bytes, slot->extra_bytes = event.extra_bytes;
    slot->blocks = event.blocks, slot->stack = event.stack, slot->kind = event.kind;
    thread->net_bytes += event.size_bytes;
}

// A large change is applied at once, so that it gets the wall time and the RSS of its own instant.
HOT void events_publish(struct thread *thread) {
    PUBLISH(thread->ring->head, thread->head);
    if (UNLIKELY(thread->head >= thread->flush_head || __builtin_llabs(thread->net_bytes) > thread->flush_bytes))
        events_flush(thread);
}

// Stamps and publishes up to two events as one, under any options. Those without a stack are left out.
HOT void events_add(struct thread *thread, struct hs_event first, struct hs_event second) {
    if (!events_catch_up(thread))
        return;
    first.stamp = second.stamp = events_stamp(thread);
    if (first.stack > HS_STACK_IGNORED)
        events_write(thread, first);
    if (second.stack > HS_STACK_IGNORED)
        events_write(thread, second);
    events_publish(thread);
}

bool events_add_ring(struct thread *thread);
// See interruption.h.
void events_mend(void);

// These apply all that has happened first, and need the caller to be in the core. False if the session has stopped.
bool events_apply_all(void);
bool events_take_named_snapshot(const char *label, size_t size_bytes);
bool events_reset_peak(void);
// Calls `read` under the ledger's lock. With a label, it takes a named snapshot at that same instant.
typedef void ledger_reader(const struct ledger_view *view, uint32_t stack_count, void *argument);
bool events_read_ledger(const char *label, size_t label_bytes, ledger_reader *read, void *argument);
