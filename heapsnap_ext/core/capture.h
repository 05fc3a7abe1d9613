// Numbers the calling thread's current stack.
#pragma once

#include "cpython/interpreter.h"
#include "session.h"
#include "threads.h"

HOT uint32_t stack_within_depth(struct thread *thread, struct path *path, bool is_cut) {
    if (LIKELY(!is_cut && path->length <= session.config.depth))
        return stack_of_path(path);
    return stack_of_cut_path(path, &thread->cut_path, session.config.depth);
}

HOT uint32_t capture_native_stack(struct thread *thread, const struct caller *caller) {
    native_walk(&thread->native, caller);
    return stack_within_depth(thread, &thread->native.path, thread->native.is_cut);
}

// HS_STACK_NONE if the session has stopped. It may wait for the loader or the supervisor, so the caller holds no lock.
HOT uint32_t capture_stack(struct thread *thread, const struct caller *caller) {
    return LOAD(python.state) ? python_capture_stack(thread, caller) : capture_native_stack(thread, caller);
}
