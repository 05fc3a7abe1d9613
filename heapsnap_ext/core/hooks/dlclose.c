// The hook for dlclose.
#include <dlfcn.h>
#include <link.h>

#include "hooks/next.h"
#include "stacks/modules.h"

// As a callback it runs under the loader's lock, so no other thread unmaps a module while it is being read.
static int forget(struct dl_phdr_info *first_module, size_t info_bytes, void *unused) {
    forget_unloaded_modules();
    return 1;
}

EXPORTED int dlclose(void *handle) {
    int result = NEXT(dlclose)(handle);
    if (LOAD(process_page.session_id) != SESSION_UNSTARTED && enter_core()) {
        dl_iterate_phdr(forget, NULL);
        leave_core();
    }
    return result;
}
