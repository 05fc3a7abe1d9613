// See thread_states.h.
#include "cpython/thread_states.h"

enum { HANDED_BITS = 8 };

__thread void *last_attached_state;
// States that were seen running in a thread that did not make them. Any thread writes a slot.
static void *handed_states[1 << HANDED_BITS];

static void **handed_slot(const void *state) {
    return &handed_states[(uintptr_t)state * 0x9e3779b97f4a7c15 >> (64 - HANDED_BITS)];
}

void thread_states_notice_attached(void *state) {
    last_attached_state = state;
    if (state != python.this_thread_state())
        STORE(*handed_slot(state), state);
    else if (LOAD(*handed_slot(state)) == state) // a new state at the address of one that was handed over
        STORE(*handed_slot(state), NULL);
}

// A thread that has switched to a coroutine's stack cannot tell, and then takes the address to be its own.
static bool may_be_on_own_stack(uintptr_t address, const struct thread *thread, const struct caller *caller) {
    if (thread->tid == process_page.pid)
        return address > caller->sp;
    return !is_below_thread_locals(caller->sp) || (address > caller->sp && is_below_thread_locals(address));
}

void *thread_states_find_released(const struct thread *thread, const struct caller *caller) {
    void *state = python.this_thread_state();
    if (!state)
        return NULL;
    // Up to 3.12, the state points into the C stack of the thread that runs it.
    if (python.layout.thread_cframe)
        return may_be_on_own_stack(FIELD(uintptr_t, state, python.layout.thread_cframe), thread, caller) ? state : NULL;
    if (LOAD(FIELD(uint32_t, state, THREAD_STATUS)) & THREAD_IS_ACTIVE)
        STORE(*handed_slot(state), state);
    return LOAD(*handed_slot(state)) == state ? NULL : state;
}
