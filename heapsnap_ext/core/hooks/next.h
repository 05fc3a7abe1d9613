// The function that a hook stands in front of, for hooks that are not an allocator's.
#pragma once

#include <errno.h>

#include "state/session.h"

// The definition that a hook stands in front of, or NULL. Each host defines it.
void *host_find_next(const char *name);

static inline void *find_next_once(void **known, const char *name) {
    if (!LOAD(*known)) {
        int saved_errno = errno;
        STORE(*known, host_find_next(name));
        errno = saved_errno;
    }
    return LOAD(*known);
}

// The first use looks it up, which takes the loader's lock.
#define NEXT(name)                                                                                                     \
    ({                                                                                                                 \
        static void *known;                                                                                            \
        (__typeof__(&name))find_next_once(&known, #name);                                                              \
    })
