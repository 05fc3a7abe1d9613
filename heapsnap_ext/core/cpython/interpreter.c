// See interpreter.h.
#include "interpreter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "../events.h"
#include "../mappings.h"
#include "allocators.h"
#include "code.h"
#include "free_lists.h"

struct python python;

static void *find(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static bool find_functions(void) {
    bool has_all = true;
#define NEED(field, name) (has_all &= (python.field = find(name)) != NULL)
    NEED(main_interpreter, "PyInterpreterState_Main");
    NEED(is_finalizing, python.layout.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
    NEED(get_allocator, "PyMem_GetAllocator"), NEED(set_allocator, "PyMem_SetAllocator");
    NEED(get_arena_allocator, "PyObject_GetArenaAllocator"), NEED(set_arena_allocator, "PyObject_SetArenaAllocator");
    NEED(make_float, "PyFloat_FromDouble"), NEED(drop_reference, "Py_DecRef");
    NEED(releasers[RELEASE_GC], "PyObject_GC_Del"), NEED(releasers[RELEASE_OBJECT], "PyObject_Free");
    NEED(releasers[RELEASE_MEMORY], "PyMem_Free");
    NEED(code_type, "PyCode_Type"), NEED(list_type, "PyList_Type"), NEED(dict_type, "PyDict_Type");
    NEED(slice_type, "PySlice_Type"), NEED(context_type, "PyContext_Type");
    python.allocator_name = find("_PyMem_GetCurrentAllocatorName");
    return has_all;
}

// Debug and free-threaded builds lay their objects out differently.
static bool is_usual_build(void) {
    return !find("_Py_NegativeRefcount") && !find("_Py_ForgetReference") && !find("_Py_DecRefShared");
}

static bool executable_is_python(void) {
    static char path[PATH_MAX];
    SYSCALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    const char *name = strrchr(path, '/');
    return name && strstr(name, "python");
}

void python_init(void) {
    if (!(python.this_thread_state = find("PyGILState_GetThisThreadState")))
        return;
    const unsigned long *version = find("Py_Version");
    const struct layout *layout = version && is_usual_build() ? layout_of(*version) : NULL;
    if (layout)
        python.layout = *layout;
    python.is_unknown = !layout || !find_functions();
    python.span = loader_span(python.this_thread_state);
    python.is_program = executable_is_python();
    python.state = python.is_unknown ? PYTHON_ABSENT : PYTHON_DORMANT;
}

void python_install_hooks(void) {
    watch_code_objects();
    allocators_install();
    free_lists_close();
}

void python_remove_hooks(void) {
    free_lists_reopen();
    allocators_remove();
}

// The first thread state comes after the interpreter has chosen its allocators, and before it makes objects.
void *python_wake(void) {
    void *thread_state = python.is_finalizing() ? NULL : python.this_thread_state();
    static bool has_woken;
    if (thread_state && !__atomic_exchange_n(&has_woken, true, __ATOMIC_RELAXED))
        python_install_hooks();
    if (thread_state)
        STORE(python.state, PYTHON_RUNNING);
    return thread_state;
}

bool python_finish(void) {
    __atomic_store_n(&python.state, PYTHON_DORMANT, __ATOMIC_SEQ_CST);
    if (python.is_program) {
        if (mappings_lock()) {
            mappings_measure_all();
            mappings_unlock();
        }
        events_apply_all();
        session_stop(HS_STOP_PYTHON_ENDED);
    }
    // The interpreter is about to free the frames of daemon threads, which may be walking them.
    if (python.this_thread_state() && SYSCALL(gettid) == process_page.pid)
        threads_wait_until_idle();
    return python.is_program;
}
