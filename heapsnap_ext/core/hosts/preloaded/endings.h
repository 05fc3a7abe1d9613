// The hooks for the ways in which a process ends, and learns how its children did.
#pragma once

#include <sys/types.h>

#include "hosts/ending.h"

void endings_init(void);
// Only its parent learns that a signal ended a process. `pid` is 0 where the C library keeps it to itself.
void note_child(pid_t pid, int wait_status);
