// Numbers the calling thread's current stack.
#pragma once

#include "heap/threads.h"
#include "stacks/python.h"
#include "state/session.h"

HOT uint32_t capture_native_stack(struct thread *thread, const struct caller *caller) {
    uint32_t stack = find_recent_stack(&thread->recent_stacks, caller);
    return LIKELY(stack) ? stack : learn_recent_stack(&thread->recent_stacks, &thread->native, caller);
}

// HS_STACK_NONE if the session has stopped. It may wait for the loader or the supervisor, so the caller holds no lock.
HOT uint32_t capture_stack(struct thread *thread, const struct caller *caller) {
    if (UNLIKELY(session.counts_only))
        return HS_STACK_CUT;
    bool has_python = LOAD(python_status.state);
    uint32_t stack = has_python ? python_capture_stack(thread, caller) : capture_native_stack(thread, caller);
    return labelled_stack(&thread->label, stack);
}
