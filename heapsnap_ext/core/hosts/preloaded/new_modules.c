// Notices each module that is loaded, after it is relocated and before its constructors run.
#include <errno.h>

#include "allocators/modules.h"
#include "base/patching.h"
#include "hooks/allocator.h"
#include "hooks/next.h"

// clang-format off
#define EACH_HOOK(DO)                                                                                                  \
    DO(malloc) DO(free) DO(calloc) DO(realloc) DO(reallocarray) DO(posix_memalign) DO(aligned_alloc) DO(memalign)      \
    DO(valloc) DO(pvalloc) DO(mmap) DO(mmap64) DO(mremap) DO(munmap)
// clang-format on
#define DECLARE(name) extern void hook_##name(void) __asm__(#name);
EACH_HOOK(DECLARE)

// A library under RTLD_DEEPBIND looks in the C library before it looks here. So the C library's own symbols are pointed
// at the hooks, if these lead straight back to it.
static void reach_deeply_bound_libraries(void) {
#define DESCRIBE(function) {#function, hook_##function, host_find_next(#function), false},
    struct redirection redirections[] = {EACH_HOOK(DESCRIBE)};
    size_t count = 0;
    for (const struct redirection *each = redirections; each < redirections + COUNT_OF(redirections); each++)
        if (span_holds(allocator.span, (uintptr_t)each->original) &&
            span_holds(loader_span(reach_deeply_bound_libraries), (uintptr_t)each->hook))
            redirections[count++] = *each;
    patching_apply(redirections, count);
}

// The start files of every module call this, if anything defines it. So dlopen need not be wrapped.
EXPORTED void __gmon_start__(void) {
    static int load_count; // under the loader's lock. The first is the program's start.
    int saved_errno = errno;
    if (enter_core()) {
        if (allocators_patch_new_modules() && ++load_count == 2 && allocator.is_glibc && !allocator.is_bypassed)
            reach_deeply_bound_libraries();
        leave_core();
    }
    errno = saved_errno;
}
