// The two variables that make a new executable load the core and find the state folder.
#pragma once

#include "base/system.h"
#include "hosts/preloaded/folder.h"
#include "state/layout.h"

// Unlike getenv, which a shell may replace with one that does not work yet.
const char *find_variable(char *const *environment, const char *name_and_sign);
// Reads the variables. False if they are absent.
bool environment_init(void);
// From now on they are taken out, so that this process's descendants are left alone.
void environment_forget(void);
// For a process that is about to start another. If it does not, the profile will say so.
bool environment_reaches_folder(void);

// Whether --trace-children-skip names this program, whose path may be NULL.
bool is_skipped(const struct hs_config *config, const char *path);

// What a program that is about to start must get.
struct inheritance {
    char *const *environment; // as the caller gave it
    enum { WITHOUT_LIBRARY, WITH_OWN_LIBRARY, WITH_FOLDERS_LIBRARY } library;
    size_t room_bytes; // for the copy; 0 if the environment is right as it is
};

// Neither allocates. `path` is the program's file, or NULL if there is none.
struct inheritance plan_inheritance(const char *path, char *const *environment);
// A copy with the variables put back or, if the child could not use them, taken out.
char **environment_for_child(struct inheritance plan, void *room);
