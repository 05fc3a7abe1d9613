// Gets a module's plan: from the user's cache, or else from the planner, which runs outside the program.
#pragma once

#include "allocators/plan.h"
#include "base/loader.h"

// The caller is in the core, and has the modules' lock. It may wait for the planner. NULL if there is no allocator.
// Also NULL, and it sets `is_postponed`, if the supervisor will not keep this thread waiting and answers with one byte.
const struct plan *plan_for(const struct loaded_module *module, bool *is_postponed);

// `file` is the module's, open. It returns the size of the plan, or -1 if none came.
// It asks the supervisor, unless a host that has none replaces it before its first session.
extern long (*ask_planner)(int file, struct plan *plan);
