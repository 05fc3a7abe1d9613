// --tracer=tracemalloc: starts tracemalloc in the interpreter, and decides when to read its traces.
//
// It reads none of the interpreter's structures, and changes neither the command line nor the environment.
// api/tracemalloc_engine.py says why the API has a reader of its own.
#pragma once

#include "base/system.h"

// False if the interpreter is older than 3.9. `scope` is as for dlsym.
bool bootstrap_find_functions(void *scope);
// When the first thread state exists.
void bootstrap_arm(void);
// Asks for a poll at the next point where Python code could run. False if it should be asked again.
bool bootstrap_request_poll(void);
