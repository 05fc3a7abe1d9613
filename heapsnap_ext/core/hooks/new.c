// The hooks for every form of operator new and delete.
//
// No exception may pass through a hook that has work left to do. So a hook either does the job through malloc and
// free, where the next definition would do the same, or forwards the whole call, and then sees it again as a malloc.
#include "hooks/new.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hooks/malloc.h"
#include "hooks/next.h"

// Every form takes up to three arguments in integer registers.
typedef void *form_function(uintptr_t, uintptr_t, uintptr_t);

struct form {
    form_function *next;
    enum { UNKNOWN, DIRECT, FORWARDED } route;
};

// The C++ runtime builds the other forms on the basic ones, which the program may have replaced.
static bool is_direct(const void *next, bool is_basic) {
    struct loaded_module module;
    if (!next || !loader_find((uintptr_t)next, &module))
        return true;
    if (span_holds(module.span, allocator.span.start))
        return true;
    return is_basic && is_cxx_runtime(&module) && !allocator.is_overridden;
}

__attribute__((noinline)) static void find_route(struct form *form, const char *name, bool is_basic) {
    uint32_t was_busy = this_thread.busy;
    int saved_errno = errno;
    this_thread.busy = BUSY;
    allocator_init();
    STORE(form->next, host_find_next(name));
    PUBLISH(form->route, is_direct(LOAD(form->next), is_basic) ? DIRECT : FORWARDED);
    this_thread.busy = was_busy;
    errno = saved_errno;
}

HOT bool goes_direct(struct form *form, const char *name, bool is_basic) {
    if (UNLIKELY(ACQUIRE(form->route) == UNKNOWN))
        find_route(form, name, is_basic);
    return LOAD(form->route) == DIRECT;
}

HOT void *call_malloc(size_t size, size_t alignment) {
    return alignment ? allocator.memalign(alignment, size ? size : 1) : allocator.malloc(size ? size : 1);
}

// The next definition calls the program's handler, or throws.
__attribute__((noinline)) static void *after_failure(size_t size, uintptr_t second, uintptr_t third,
                                                     const struct form *form) {
    if (!LOAD(form->next))
        abort();
    return LOAD(form->next)(size, second, third);
}

RECORDING void *recorded_new(size_t size, uintptr_t second, uintptr_t third, const struct form *form,
                             size_t alignment) {
    this_thread.inside = true;
    void *block = WITH_ROOM(size, call_malloc(size, alignment));
    // The C++ runtime is about to try again through malloc, which records the failure.
    record_malloc(block, block || !allocator.is_glibc ? size : 0, CALLER);
    return LIKELY(block) ? block : after_failure(size, second, third, form);
}

#define NEW(name, is_basic, is_aligned)                                                                                \
    EXPORTED void *name(uintptr_t size, uintptr_t second, uintptr_t third) {                                           \
        static struct form form;                                                                                       \
        if (!goes_direct(&form, #name, is_basic))                                                                      \
            return LOAD(form.next)(size, second, third);                                                               \
        if (!passes(size))                                                                                             \
            return recorded_new(size, second, third, &form, is_aligned ? second : 0);                                  \
        void *block = call_malloc(size, is_aligned ? second : 0);                                                      \
        return LIKELY(block) ? block : after_failure(size, second, third, &form);                                      \
    }

#define DELETE(name, is_basic)                                                                                         \
    EXPORTED void name(void *block, uintptr_t second, uintptr_t third) {                                               \
        static struct form form;                                                                                       \
        if (goes_direct(&form, #name, is_basic))                                                                       \
            release_block(block);                                                                                      \
        else                                                                                                           \
            LOAD(form.next)((uintptr_t)block, second, third);                                                          \
    }

NEW(_Znwm, true, false)
NEW(_Znam, false, false)
NEW(_ZnwmRKSt9nothrow_t, false, false)
NEW(_ZnamRKSt9nothrow_t, false, false)
NEW(_ZnwmSt11align_val_t, true, true)
NEW(_ZnamSt11align_val_t, false, true)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, false, true)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, false, true)
DELETE(_ZdlPv, true)
DELETE(_ZdaPv, false)
DELETE(_ZdlPvm, false)
DELETE(_ZdaPvm, false)
DELETE(_ZdlPvRKSt9nothrow_t, false)
DELETE(_ZdaPvRKSt9nothrow_t, false)
DELETE(_ZdlPvSt11align_val_t, true)
DELETE(_ZdaPvSt11align_val_t, false)
DELETE(_ZdlPvmSt11align_val_t, false)
DELETE(_ZdaPvmSt11align_val_t, false)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t, false)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t, false)

static uintptr_t dynamic_address(const struct loaded_module *module, int64_t tag) {
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != tag)
        entry++;
    // On most processors the loader has added the bias.
    return entry->d_un.d_ptr + (entry->d_un.d_ptr < module->bias ? module->bias : 0);
}

// A C++ library that a C program loads later would bind to these hooks, with no way from here to its own runtime.
// So they leave the symbol table, and that runtime's calls to malloc are what is seen.
static void retract_hooks(void) {
    struct loaded_module own;
    if (!loader_find((uintptr_t)retract_hooks, &own))
        return;
    ElfW(Sym) *symbols = (ElfW(Sym) *)dynamic_address(&own, DT_SYMTAB);
    const char *names = (const char *)dynamic_address(&own, DT_STRTAB);
    const ElfW(Word) count = ((const Elf_Symndx *)dynamic_address(&own, DT_HASH))[1];
    uintptr_t start = (uintptr_t)symbols & -page_bytes(), size_bytes = (uintptr_t)(symbols + count) - start;
    // Some linkers put code on the same pages.
    int protection = PROT_READ | (loader_segment(&own, PT_LOAD)->p_flags & PF_X ? PROT_EXEC : 0);
    if (SYSCALL(mprotect, start, size_bytes, protection | PROT_WRITE))
        return;
    for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++)
        if (!strncmp(names + symbol->st_name, "_Z", 2))
            symbol->st_value = symbol->st_shndx = 0;
    SYSCALL(mprotect, start, size_bytes, protection);
}

void new_hooks_init(void) {
    if (!host_find_next("_Znwm"))
        retract_hooks();
}
