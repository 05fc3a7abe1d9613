// The program's own allocator, which the hooks forward to.
#pragma once

#include "base/loader.h"

// Until `allocator_init`, each function is one that calls it.
struct allocator {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    struct span span; // of the module that defines malloc
    bool is_glibc;
    bool is_overridden; // the executable defines malloc, so the hooks are not called
};

extern struct allocator allocator;

// It looks symbols up, so it may allocate. Only the first call counts.
void allocator_init(void);

// These are for when its module has been patched, which happens once. The first lets the hooks go past a patch. The
// second keeps the patches behind that from giving a block that was not sampled another chance.
void allocator_use_instead(uintptr_t function, const void *unpatched);
void allocator_mark_calls_as_inside(void);
