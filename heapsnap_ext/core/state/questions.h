// Asks the supervisor for what cannot be done inside the program.
//
// All of a run's processes map the run's configuration file. The supervisor keeps changing a word in it, the pulse, and
// waits on that file for a futex wake. The question and its answer pass through the process's own state file.
#pragma once

#include "base/system.h"
#include "state/layout.h"

// For a host whose sessions have a supervisor. It replaces the run that was named before.
void questions_connect(int config_file);

// For a host whose sessions must not outlast their supervisor. `then` may be called in any hook.
void questions_stop_when_abandoned(void (*then)(void));
// Stops the session if the supervisor has left it. Under the ledger's lock.
void questions_check_supervisor(int64_t now_ns);

// The caller of these two is in the core. They wait while the supervisor has a pulse, for a minute at most.
// Returns the size of the answer, or -1 if none came or it did not fit. The caller holds none of the core's locks.
long question_ask(enum hs_question kind, const void *question, size_t question_bytes, void *answer, size_t room_bytes);
// For a process that can no longer reach its state file by name. Under the store's lock.
bool question_lengthen_file(uint64_t size_bytes);
