// Charges what a library's own threads allocate to the Python line that is waiting for them.
//
// A Python thread lends its stack to each library that allocates under it, until it allocates under another. A thread
// that a library started borrows the stack, if no other is lent to that library. No thread reads another's frames.
#pragma once

#include "cpython/interpreter.h"
#include "heap/threads.h"

extern __thread uint32_t lent_stack __attribute__((tls_model("initial-exec"))); // HS_STACK_NONE while it lends none

// All need the caller to be in the core, with none of its locks.
void change_loan(struct thread *thread, uint32_t stack, struct path *python_frames, const struct caller *caller);

// For each block of a thread that has Python frames. It returns `stack`, which is the block's.
HOT uint32_t lend_stack(struct thread *thread, uint32_t stack, struct path *python_frames,
                        const struct caller *caller) {
    if (UNLIKELY(!span_holds(python.span, caller->pc) || (lent_stack && lent_stack != stack)))
        change_loan(thread, stack, python_frames, caller);
    return stack;
}

// For a thread that has none. HS_STACK_NONE if there is no stack to borrow, and always with --native.
uint32_t borrow_stack(struct thread *thread, const struct caller *caller);
// With --native: fills an empty path with the Python frames that it can borrow, if there are any.
void borrow_frames(struct path *path);
