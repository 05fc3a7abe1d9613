// Notes how this process ends, and how its children did.
#pragma once

#include <sys/types.h>

#include "state/layout.h"

void endings_init(void);
// Safe in a vfork child and in a signal handler.
void note_ending(enum hs_ending ending, int exit_status);
// Only its parent learns that a signal ended a process. `pid` is 0 where the C library keeps it to itself.
void note_child(pid_t pid, int wait_status);
