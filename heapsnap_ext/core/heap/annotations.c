// See annotations.h.
#include "heap/annotations.h"

#include <string.h>

#include "heap/events.h"
#include "heap/pools.h"

enum { MOST_LABEL_BYTES = 4096 };

static void take_snapshot(const char *label) {
    label = label && *label ? label : "snapshot";
    events_take_named_snapshot(label, strnlen(label, MOST_LABEL_BYTES));
}

void annotations_apply(int request, const void *first, const void *second, size_t size_bytes,
                       const struct caller *caller) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    if (request == HEAPSNAP_SNAPSHOT_ && !session.counts_only) {
        take_snapshot(first);
    } else if (request == HEAPSNAP_PAUSE_) {
        session_pause(1);
    } else if (request == HEAPSNAP_RESUME_ && LOAD(session.pauses) > 0) {
        session_pause(-1);
    } else if (request == HEAPSNAP_POOL_ALLOC_) {
        pools_add(thread, (uintptr_t)first, (uintptr_t)first, (uintptr_t)second, size_bytes, caller);
    } else if (request == HEAPSNAP_POOL_FREE_) {
        pools_remove(thread, (uintptr_t)first, (uintptr_t)second);
    } else if (request == HEAPSNAP_POOL_CLEAR_) {
        pools_clear(thread, (uintptr_t)first);
    }
    leave_core();
}
