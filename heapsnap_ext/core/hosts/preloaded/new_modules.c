// Makes sure that the blocks of each module that is loaded will be seen.
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>

#include "allocators/modules.h"
#include "allocators/processor.h"
#include "base/patching.h"
#include "hooks/allocator.h"
#include "hooks/next.h"

// The start files of every module call this, if anything defines it: after relocation, and before its constructors.
EXPORTED void __gmon_start__(void) {
    if (enter_core()) {
        allocators_patch_new_modules(INT64_MAX);
        leave_core();
    }
}

#if CAN_PATCH
// clang-format off
#define EACH_HOOK(DO)                                                                                                  \
    DO(malloc) DO(free) DO(calloc) DO(realloc) DO(reallocarray) DO(posix_memalign) DO(aligned_alloc) DO(memalign)      \
    DO(valloc) DO(pvalloc) DO(mmap) DO(mmap64) DO(mremap) DO(munmap)
// clang-format on
#define DECLARE(name) extern void hook_##name(void) __asm__(#name);
EACH_HOOK(DECLARE)

// The C library's own symbols can lead to those hooks that lead straight back to it.
static void redirect_c_library(struct span c_library) {
#define DESCRIBE(function) {#function, hook_##function, host_find_next(#function), false},
    struct redirection redirections[] = {EACH_HOOK(DESCRIBE)};
    size_t count = 0;
    for (const struct redirection *each = redirections; each < redirections + COUNT_OF(redirections); each++)
        if (span_holds(c_library, (uintptr_t)each->original) &&
            span_holds(loader_span(redirect_c_library), (uintptr_t)each->hook))
            redirections[count++] = *each;
    patching_apply(redirections, count);
}

// A library under RTLD_DEEPBIND looks in the C library before it looks here, even if the program has another malloc.
__attribute__((noinline)) static void prepare_for_deep_binding(void) {
    static bool is_prepared; // threads that race here each do the same
    struct loaded_module c_library;
    int saved_errno = errno;
    if (ACQUIRE(is_prepared) || !enter_core())
        return;
    if (allocator.is_glibc && !allocator.is_overridden)
        redirect_c_library(allocator.span);
    else if (loader_find((uintptr_t)gnu_get_libc_version(), &c_library))
        allocators_patch_c_library(&c_library);
    PUBLISH(is_prepared, true);
    leave_core();
    errno = saved_errno;
}

// It must end in a jump, as the loader searches by its caller's RUNPATH.
EXPORTED void *dlopen(const char *path, int flags) {
    if (flags & RTLD_DEEPBIND)
        prepare_for_deep_binding();
    return NEXT(dlopen)(path, flags);
}
#endif
