// The hook for dlmopen. A new namespace has its own C library, and no hook of heapsnap's, so its malloc is patched.
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "allocators/modules.h"
#include "allocators/processor.h"
#include "hooks/next.h"

#if CAN_PATCH
// The loader expands $ORIGIN, and searches for a bare name, by the module that called it.
static bool depends_on_caller(const char *path, uintptr_t pc) {
    struct loaded_module caller;
    if (!path || strchr(path, '$'))
        return true;
    if (strchr(path, '/') || !loader_find(pc, &caller) || !loader_segment(&caller, PT_DYNAMIC))
        return false;
    const ElfW(Dyn) *entry = (const void *)(caller.bias + loader_segment(&caller, PT_DYNAMIC)->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_RUNPATH && entry->d_tag != DT_RPATH)
        entry++;
    return entry->d_tag != DT_NULL;
}

static void patch_namespace_of(void *handle) {
    struct link_map *map;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map))
        return;
    // Those before it have been seen. Those after it are its own dependencies, which its handle keeps loaded.
    for (struct loaded_module module; map; map = map->l_next)
        if (loader_find((uintptr_t)map->l_ld, &module))
            allocators_patch_module(&module);
}

__attribute__((noinline)) static void *load_and_patch(void *(*load)(Lmid_t, const char *, int), Lmid_t namespace,
                                                      const char *path, int flags) {
    void *handle = load(namespace, path, flags);
    int saved_errno = errno;
    if (handle && enter_core()) {
        patch_namespace_of(handle);
        leave_core();
    }
    errno = saved_errno;
    return handle;
}

__attribute__((noinline)) static bool can_follow(const char *path, uintptr_t pc) {
    if (!depends_on_caller(path, pc))
        return true;
    if (enter_core()) {
        session_flag(HS_UNSEEN_NAMESPACE);
        leave_core();
    }
    return false;
}

EXPORTED void *dlmopen(Lmid_t namespace, const char *path, int flags) {
    if (namespace != LM_ID_BASE && can_follow(path, arch_code_address((uintptr_t)__builtin_return_address(0))))
        return load_and_patch(NEXT(dlmopen), namespace, path, flags);
    return NEXT(dlmopen)(namespace, path, flags); // by a jump, so that the loader sees the program's call
}
#endif
