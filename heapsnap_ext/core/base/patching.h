// Sends a running process's calls of named functions to hooks, and back.
#pragma once

#include "base/loader.h"

struct redirection {
    const char *name;
    void *hook;
    void *original; // NULL for a function that nothing defines: then weak references get the hook
    bool is_global; // the loader would bind any module's calls to the original
};

// The first definition in the global scope, or NULL. Only before anything is redirected.
void *patching_find_original(const char *name);
// The definition in the first module that has one, in any scope; or NULL. The same condition holds.
void *patching_find_anywhere(const char *name);

// Whether the module imports or exports one of these functions. The list ends with NULL.
bool patching_names_any(const struct loaded_module *module, const char *const *names);

// Both may allocate. False if some page could not be written; what was written stays.
bool patching_apply(const struct redirection *redirections, size_t count);
bool patching_undo(const struct redirection *redirections, size_t count);
