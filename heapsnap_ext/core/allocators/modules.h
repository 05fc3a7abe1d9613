// Patches the allocators that are built into the process's modules, each module once.
#pragma once

#include "base/loader.h"
#include "state/layout.h"

// The caller of these two is in the core and holds none of its locks. They may wait for the planner.
// Goes through the modules that have been loaded since the last call, and says whether there were any.
bool allocators_patch_new_modules(void);
// For a module that the first does not list, as it is in another namespace.
void allocators_patch_module(const struct loaded_module *module);

// Tells a new session what has happened so far, as patches outlast sessions and forks.
void allocators_describe(struct hs_header *header);
