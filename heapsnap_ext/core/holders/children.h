// Child processes that the program cannot notice: they send no SIGCHLD, and its `wait` does not see them.
#pragma once

#include "base/system.h"

// Runs the function on the stack that ends at `stack_end`, with every signal blocked. Negative if it cannot.
long child_start(int (*function)(void *), void *argument, void *stack_end, int clone_flags);
// Reaps it if so. A negative id has always ended.
bool child_has_ended(int32_t pid, bool waits);
