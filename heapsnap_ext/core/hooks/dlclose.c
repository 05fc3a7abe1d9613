// The hook for dlclose. There is none for dlopen, which would lose its caller's RUNPATH.
#include <dlfcn.h>

#include "../modules.h"
#include "next.h"

EXPORTED int dlclose(void *handle) {
    int result = NEXT(dlclose)(handle);
    if (LOAD(process_page.session_id) != SESSION_UNSTARTED && enter_core()) {
        forget_unloaded_modules();
        leave_core();
    }
    return result;
}
