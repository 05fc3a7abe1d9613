// Keeps CPython's free lists empty, so that a recycled object is allocated anew, on the line that reuses it.
//
// The reference tracer of 3.13 would let them stay open, but its call for every object costs about what they save.
#pragma once

#include "cpython/interpreter.h"

// A full collection reopens some lists, and before 3.13 that of dictionary keys cannot be closed.
// So two counts are watched: one that is high while the lists are closed, and one that is 0 while they are empty.
extern const int32_t *watched_high_count, *watched_zero_count;

void free_lists_tend(void);

// Only from a hook that allocates: one that frees may have been called by the code that clears a list.
HOT void free_lists_keep_empty(void) {
    if (UNLIKELY(LOAD(*watched_high_count) < FULL / 2 || LOAD(*watched_zero_count)))
        free_lists_tend();
}

// It takes effect at the next allocation.
void free_lists_close(void);
// When the interpreter whose lists were closed is gone.
void free_lists_forget(void);
// Those of the main interpreter, or of the calling free thread. It is attached.
void free_lists_reopen(void);
// The same at the next allocation, which also calls `then`. `free_lists_close` cancels it.
void free_lists_reopen_soon(void (*then)(void));
// On a free-threaded build, these stop the world to reach every thread's lists. Otherwise a thread would close its own
// only at its next allocation. The caller is attached, and not in a hook. Closing comes before the hooks are installed.
void free_lists_close_all_threads(void);
void free_lists_reopen_all_threads(void);

// The interpreter whose lists the functions above keep closed. NULL on a free-threaded build, where threads have them.
extern void *tended_interpreter;
void free_lists_close_others(void *thread_state);

// Closes the lists of a subinterpreter or of a free thread. The calling thread is attached to the state.
HOT void free_lists_close_for_thread(void *thread_state) {
    if (UNLIKELY(FIELD(void *, thread_state, THREAD_INTERPRETER) != LOAD(tended_interpreter)))
        free_lists_close_others(thread_state);
}
