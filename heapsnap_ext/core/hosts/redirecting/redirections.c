// See redirections.h.
#include "hosts/redirecting/redirections.h"

#include <dlfcn.h>
#include <string.h>

#include "allocators/modules.h"
#include "base/patching.h"
#include "heap/annotations.h"
#include "hooks/next.h"

// clang-format off
#define EACH_HOOK(DO)                                                                                                  \
    DO(malloc) DO(free) DO(calloc) DO(realloc) DO(reallocarray) DO(posix_memalign) DO(aligned_alloc) DO(memalign)      \
    DO(valloc) DO(pvalloc) DO(free_sized) DO(free_aligned_sized) DO(mmap) DO(mmap64) DO(mremap) DO(munmap) DO(dlclose) \
    DO(pthread_setname_np) DO(longjmp) DO(_longjmp) DO(siglongjmp) DO(__longjmp_chk)                                   \
    DO(madvise) DO(sbrk) DO(brk)                                                                                       \
    DO(_Znwm) DO(_ZnwmRKSt9nothrow_t) DO(_ZnwmSt11align_val_t) DO(_ZnwmSt11align_val_tRKSt9nothrow_t)                  \
    DO(_Znam) DO(_ZnamRKSt9nothrow_t) DO(_ZnamSt11align_val_t) DO(_ZnamSt11align_val_tRKSt9nothrow_t)                  \
    DO(_ZdlPv) DO(_ZdlPvm) DO(_ZdlPvRKSt9nothrow_t) DO(_ZdlPvSt11align_val_t) DO(_ZdlPvmSt11align_val_t)               \
    DO(_ZdaPv) DO(_ZdaPvm) DO(_ZdaPvRKSt9nothrow_t) DO(_ZdaPvSt11align_val_t) DO(_ZdaPvmSt11align_val_t)               \
    DO(_ZdlPvSt11align_val_tRKSt9nothrow_t) DO(_ZdaPvSt11align_val_tRKSt9nothrow_t)
// clang-format on

// The version script keeps these names within the module, so they stand for the core's hooks.
#define DECLARE(name) extern void hook_##name(void) __asm__(#name);
#define DESCRIBE(function) {.name = #function, .hook = hook_##function},
EACH_HOOK(DECLARE)

static const struct redirection HOOKS[] = {EACH_HOOK(DESCRIBE)};

// Written as a session starts. Entries are only added, so a hook that outlives its session still finds its original.
static struct redirection found[COUNT_OF(HOOKS) + 3];
static size_t found_count;
static heapsnap_handler_ *outer_annotate; // that of `heapsnap run`
static void (*original_ffi_call)(void *, void *, void *, void **);

void *host_find_next(const char *name) {
    for (size_t index = 0; index < ACQUIRE(found_count); index++)
        if (!strcmp(found[index].name, name))
            return found[index].original;
    return NULL;
}

// With the caller's registers as a value, the outer core can be reached by a jump, and sees the same caller.
__attribute__((noinline)) static void annotate_here(int request, const void *first, const void *second,
                                                    size_t size_bytes, struct caller caller) {
    annotations_apply(request, first, second, size_bytes, &caller);
}

static void annotate(int request, const void *first, const void *second, size_t size_bytes) {
    annotate_here(request, first, second, size_bytes, *CALLER);
    if (outer_annotate)
        outer_annotate(request, first, second, size_bytes);
}

EXPORTED heapsnap_handler_ heapsnap_annotate __attribute__((alias("annotate")));

// ctypes keeps the addresses that it has looked up, maybe before the session, and calls them through libffi.
static void call_foreign(void *signature, void *function, void *result, void **arguments) {
    for (size_t index = 0; index < ACQUIRE(found_count); index++)
        if (function == found[index].original && function)
            function = found[index].hook;
    original_ffi_call(signature, function, result, arguments);
}

void redirections_patch_allocators(void) {
    if (enter_core()) {
        allocators_patch_new_modules(INT64_MAX);
        leave_core();
    }
}

// The start files of every module call __gmon_start__. The call is passed on to that of `heapsnap run`.
static void notice_new_modules(void) {
    void (*other)(void) = host_find_next("__gmon_start__");
    if (other)
        other();
    if (LOAD(process_page.session_id) != SESSION_UNSTARTED)
        redirections_patch_allocators();
}

EXPORTED void __gmon_start__(void) __attribute__((alias("notice_new_modules")));

static void add(struct redirection redirection) {
    found[found_count] = redirection;
    PUBLISH(found_count, found_count + 1);
}

static void find_originals(void) {
    for (const struct redirection *each = HOOKS; each < HOOKS + COUNT_OF(HOOKS); each++) {
        // Without a global C++ runtime, the hooks see its calls to malloc instead.
        void *original = patching_find_original(each->name);
        // The executable calls its own functions directly. As under `heapsnap run`, they are left to be patched.
        struct loaded_module module;
        bool is_executables = loader_find((uintptr_t)original, &module) && !*module.name;
        if (is_executables && !(original = dlsym(RTLD_NEXT, each->name)))
            dlerror();
        if (original)
            add((struct redirection){each->name, each->hook, original, !is_executables});
    }
    void *other_notice = patching_find_original("__gmon_start__");
    if (other_notice && other_notice != notice_new_modules)
        add((struct redirection){"__gmon_start__", notice_new_modules, other_notice, true});
    // Where nothing defines heapsnap_annotate yet, modules that are loaded later must find it here.
    Dl_info own;
    outer_annotate = patching_find_original("heapsnap_annotate");
    outer_annotate = outer_annotate == annotate ? NULL : outer_annotate;
    add((struct redirection){"heapsnap_annotate", annotate, outer_annotate, true});
    if (dladdr(annotate, &own))
        dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE);
}

void redirections_prepare(void) {
    if (!found_count)
        find_originals();
    if (!original_ffi_call && (original_ffi_call = patching_find_anywhere("ffi_call")))
        add((struct redirection){"ffi_call", call_foreign, original_ffi_call, false});
}

bool redirections_apply(void) { return patching_apply(found, found_count); }

void redirections_undo(void) { patching_undo(found, found_count); }

bool redirections_reach_other_core(void) { return outer_annotate; }
