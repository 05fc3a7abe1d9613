// Finds the Python thread state whose frames the calling thread is running. No other is safe to read.
//
// That is usually the one that the thread made, but a host may hand a state from one thread to another.
#pragma once

#include "cpython/free_lists.h"
#include "cpython/interpreter.h"
#include "heap/threads.h"
#include "state/session.h"

struct running_state {
    void *state;      // NULL if the thread runs no Python code
    bool is_attached; // the thread holds the GIL; on a free-threaded build, it may touch objects
};

extern __thread void *last_attached_state __attribute__((tls_model("initial-exec")));

void thread_states_notice_attached(void *state);
// The state that the thread made and has now released, unless another thread has taken it over.
void *thread_states_find_released(const struct thread *thread, const struct caller *caller);

// The C library keeps thread-local variables just above the stack of every thread but the main one.
HOT bool is_below_thread_locals(uintptr_t address) { return address < (uintptr_t)&this_thread; }

// 3.11 names only the state that holds the GIL, in whichever thread. It is ours if its evaluation loop called us.
HOT bool has_called_us(const void *state, const struct caller *caller) {
    enum { NEAR_BYTES = 256 << 10 };
    if (!span_holds(python.span, caller->pc))
        return false;
    uintptr_t loop = FIELD(uintptr_t, state, python.layout.thread_cframe);
    return loop - caller->sp < NEAR_BYTES && is_below_thread_locals(loop) == is_below_thread_locals(caller->sp);
}

// The caller is in the core.
HOT struct running_state find_running_state(const struct thread *thread, const struct caller *caller) {
    if (UNLIKELY(LOAD(python_status.state) != PYTHON_RUNNING) && !python_wake())
        return (struct running_state){0};
    void *state = python.attached_state();
    if (UNLIKELY(!state || (python.layout.minor == 11 && !has_called_us(state, caller))))
        return (struct running_state){thread_states_find_released(thread, caller), false};
    if (UNLIKELY(state != last_attached_state))
        thread_states_notice_attached(state);
    free_lists_close_for_thread(state);
    return (struct running_state){state, true};
}
