// Tells from a program's file whether it can load the core. The supervisor runs this code too.
#pragma once

#include <stdbool.h>

// Why a process is missing from the profile.
enum obstacle {
    OBSTACLE_NONE,
    // The loader passes the core by, so the variables can stay for the program's descendants.
    OBSTACLE_STATIC,
    OBSTACLE_SETUID,
    OBSTACLE_SETGID,
    OBSTACLE_CAPABILITIES,
    // With the variables, the program would fail or its loader would complain.
    OBSTACLE_PROCESSOR,
    OBSTACLE_C_LIBRARY,
    OBSTACLE_OLD_GLIBC,
    OBSTACLE_SANITIZER,
    OBSTACLE_OUT_OF_REACH,
    // These are not a file's.
    OBSTACLE_NO_FILES,
    OBSTACLE_SECCOMP,
};

static inline bool forbids_preloading(enum obstacle obstacle) { return obstacle >= OBSTACLE_PROCESSOR; }

// `preloads` is the LD_PRELOAD that it will get, or NULL. A script has its interpreter's obstacle.
enum obstacle obstacle_of_program(const char *path, const char *preloads);
