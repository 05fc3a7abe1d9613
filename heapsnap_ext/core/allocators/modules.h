// Patches the allocators that are built into the process's modules, each module once.
#pragma once

#include "base/loader.h"
#include "state/layout.h"

// The caller of these three is in the core and holds none of its locks. They may wait for the planner.
// False if modules are left for another call: the time was up, or the planner has postponed one.
bool allocators_patch_new_modules(int64_t until_ns);
// For a module that the first does not list, as it is in another namespace.
void allocators_patch_module(const struct loaded_module *module);
// The first passes it over, as the hooks stand in front of its malloc, or nothing calls it.
void allocators_patch_c_library(const struct loaded_module *module);

// Tells a new session what has happened so far, as patches outlast sessions and forks.
void allocators_describe(struct hs_header *header);
