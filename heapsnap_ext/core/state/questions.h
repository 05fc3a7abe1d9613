// Asks the supervisor for what cannot be done inside the program.
//
// All of a run's processes map the run's configuration file. The supervisor keeps changing a word in it, the pulse, and
// waits on that file for a futex wake. The question and its answer pass through the process's own state file.
#pragma once

#include "base/system.h"
#include "state/layout.h"

// For a host whose sessions have a supervisor. It replaces the run that was named before.
void questions_connect(int config_file);

// Any value that keeps changing while the supervisor is alive and not stopped.
uint32_t supervisor_pulse(void);

// The caller of these two is in the core. They wait while the supervisor has a pulse, for a minute at most.
// Returns the size of the answer, or -1 if none came or it did not fit. The caller holds none of the core's locks.
long question_ask(enum hs_question kind, const void *question, size_t question_bytes, void *answer, size_t room_bytes);
// For a process that can no longer reach its state file by name. Under the store's lock.
bool question_lengthen_file(uint64_t size_bytes);
