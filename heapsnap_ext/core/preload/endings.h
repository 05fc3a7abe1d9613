// Notes how this process ends, and how its children did.
#pragma once

#include "../state.h"

void endings_init(void);
// Safe in a vfork child and in a signal handler.
void note_ending(enum hs_ending ending, int exit_status);
