// Gets a module's plan: from the user's cache, or else from the planner, which runs outside the program.
#pragma once

#include "allocators/plan.h"
#include "base/loader.h"

// The caller is in the core, and has the modules' lock. It may wait for the planner. NULL if there is no allocator.
const struct plan *plan_for(const struct loaded_module *module);
// What `plan_for` gives when the supervisor, which is not to keep this thread waiting, answers with one byte.
extern const struct plan *const PLAN_POSTPONED;

// `file` is the module's, open. It returns the size of the plan, or -1 if none came.
// It asks the supervisor, unless a host that has none replaces it before its first session.
extern long (*ask_planner)(int file, struct plan *plan);
