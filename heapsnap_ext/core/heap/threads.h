// What each thread has in a session. A dead thread's share goes to a later one, so no exit hook is needed.
#pragma once

#include "heap/churn.h"
#include "heap/thread_labels.h"
#include "stacks/recent_stacks.h"

// Only the thread that has it uses it, except where noted.
struct thread {
    struct hs_ring *ring;
    uint64_t head, flush_head, last_stamp;
    int64_t net_bytes, flush_bytes; // the heap's change since the last flush, and how much of it calls for the next
    struct python_walker *python;   // NULL until it is needed
    struct recent_leaf recent_leaves[RECENT_LEAVES];
    struct recent_stacks recent_stacks;
    struct churn_watch churn;
    struct thread_label label;
    struct native_walker native;
    uint64_t random, sample_reserve, window_rest; // see sampling.c
    int64_t stack_bytes;

    // Under the start lock.
    struct thread *next;
    const uint32_t *busy;
    int32_t tid; // 0 if no thread has it
};

// Under the start lock. If there is no room, it stops the session.
struct thread *thread_join(void);
// NULL if that thread has not joined.
struct thread *thread_find(int32_t tid);
// Before the session's memory is released. Under the start lock.
void threads_forget(void);
// Waits until the threads that are in the core have left it. They must have been given a reason not to return.
void threads_wait_until_idle(void);
