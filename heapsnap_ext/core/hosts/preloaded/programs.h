// Tells from a program's file whether it can load the core. The supervisor runs this code too.
#pragma once

#include <stdbool.h>

// Why a process is missing from the profile.
enum unrecordable {
    RECORDABLE,
    // The loader passes the core by, so the variables can stay for the program's descendants.
    UNRECORDABLE_STATIC,
    UNRECORDABLE_SETUID,
    UNRECORDABLE_SETGID,
    UNRECORDABLE_CAPABILITIES,
    // With the variables, the program would fail or its loader would complain.
    UNRECORDABLE_PROCESSOR,
    UNRECORDABLE_C_LIBRARY,
    UNRECORDABLE_OLD_GLIBC,
    UNRECORDABLE_SANITIZER,
    UNRECORDABLE_OUT_OF_REACH,
    // These are not a file's.
    UNRECORDABLE_NO_FILES,
    UNRECORDABLE_SECCOMP,
};

static inline bool forbids_preloading(enum unrecordable reason) { return reason >= UNRECORDABLE_PROCESSOR; }

// `preloads` is the LD_PRELOAD that it will get, or NULL. A script has its interpreter's reason.
enum unrecordable why_unrecordable(const char *path, const char *preloads);
