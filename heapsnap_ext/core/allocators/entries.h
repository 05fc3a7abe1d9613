// Puts a plan's entries near their module, and makes its functions jump to them.
#pragma once

#include "allocators/plan.h"
#include "base/loader.h"

// They stay for as long as the module does, as a thread may be inside one. Between sessions they only forward.
struct entries {
    const struct entry *first; // NULL if there are none
    size_t count;
};

// Returns NULL, or the reason why nothing was patched. The caller keeps the module from being unloaded.
const char *entries_install(const struct loaded_module *module, const struct plan *plan, struct entries *entries);
// For a module that is loaded where theirs was: whether it is the same one still.
bool entries_are_installed(struct entries entries);
void entries_release(struct entries entries);
