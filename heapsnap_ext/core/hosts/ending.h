// Notes how this process ends. Recording goes on afterwards, since destructors still allocate and free.
#pragma once

#include "state/layout.h"

// Safe in a vfork child and in a signal handler.
void note_ending(enum hs_ending ending, int exit_status);
// Has `exit` and a return from main call it.
void note_normal_exits(void);
