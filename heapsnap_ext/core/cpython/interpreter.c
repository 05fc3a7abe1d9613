// See interpreter.h.
#include "cpython/interpreter.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "cpython/allocators.h"
#include "cpython/code.h"
#include "cpython/free_lists.h"
#include "cpython/tracemalloc/bootstrap.h"
#include "heap/events.h"
#include "heap/footprint.h"
#include "heap/scan_points.h"

struct python python;
struct python_status python_status;

static void *scope = RTLD_DEFAULT;

void *python_find(const char *name) { return dlsym(scope, name); }

static bool find_functions(void) {
    bool has_all = true;
#define NEED(field, name) (has_all &= (python.field = python_find(name)) != NULL)
    NEED(main_interpreter, "PyInterpreterState_Main");
    NEED(attached_state, python.layout.minor < 13 ? "_PyThreadState_UncheckedGet" : "PyThreadState_GetUnchecked");
    NEED(first_thread_state, "PyInterpreterState_ThreadHead"), NEED(next_thread_state, "PyThreadState_Next");
    if (python.layout.is_free_threaded)
        NEED(stop_the_world, "_PyEval_StopTheWorld"), NEED(start_the_world, "_PyEval_StartTheWorld");
    python_status.is_finalizing = python_find(python.layout.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
    has_all &= python_status.is_finalizing != NULL;
    NEED(get_allocator, "PyMem_GetAllocator"), NEED(set_allocator, "PyMem_SetAllocator");
    NEED(get_arena_allocator, "PyObject_GetArenaAllocator"), NEED(set_arena_allocator, "PyObject_SetArenaAllocator");
    NEED(make_float, "PyFloat_FromDouble"), NEED(drop_reference, "Py_DecRef");
    NEED(releasers[RELEASE_GC], "PyObject_GC_Del"), NEED(releasers[RELEASE_OBJECT], "PyObject_Free");
    NEED(releasers[RELEASE_MEMORY], "PyMem_Free");
    NEED(code_type, "PyCode_Type"), NEED(list_type, "PyList_Type"), NEED(dict_type, "PyDict_Type");
    NEED(slice_type, "PySlice_Type"), NEED(context_type, "PyContext_Type");
    python.allocator_name = python_find("_PyMem_GetCurrentAllocatorName");
    return has_all;
}

// Debug and 32-bit builds lay their objects out differently, as those that trace references did to 3.12.
static bool is_usual_build(const struct layout *layout) {
    return sizeof(void *) == 8 && !python_find("_Py_NegativeRefcount") &&
           (layout->minor > 12 || !python_find("_Py_ForgetReference"));
}

static bool executable_is_python(void) {
    static char path[PATH_MAX];
    SYSCALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    const char *name = strrchr(path, '/');
    return name && !strncmp(name, "/python", 7) && (!name[7] || (name[7] >= '0' && name[7] <= '9'));
}

// PyInstaller's launcher names the folder that it has unpacked libpython into. Its children inherit the variable.
static bool is_frozen_program(const char *library) {
    const char *home = getenv("_PYI_APPLICATION_HOME_DIR");
    return home && !strncmp(library, home, strlen(home));
}

static _Unwind_Reason_Code find_main(struct _Unwind_Context *context, void *unused) {
    python.is_program |= _Unwind_GetRegionStart(context) == python.main_function;
    return _URC_NO_REASON;
}

// tracemalloc can be started from here only before the interpreter is.
static bool should_use_tracemalloc(bool is_readable) {
    const struct hs_config *config = &session.config;
    bool has_started = !python.main_interpreter || python.main_interpreter();
    return config->heap && !config->pages_as_heap && (config->beside_tracemalloc || (!is_readable && !has_started));
}

void python_init(void) {
    if (!(python.this_thread_state = python_find("PyGILState_GetThisThreadState")))
        return;
    const unsigned long *version = python_find("Py_Version");
    const struct layout *layout = version ? layout_of(*version, python_find("_Py_DecRefShared")) : NULL;
    if (layout && !is_usual_build(layout))
        layout = NULL;
    if (layout)
        python.layout = *layout;
    bool is_readable = find_functions() && layout;
    python.uses_tracemalloc = should_use_tracemalloc(is_readable);
    python.is_unknown = python.uses_tracemalloc ? !bootstrap_find_functions(scope) : !is_readable;
    python.span = loader_span(python.this_thread_state);
    python.main_function = (uintptr_t)python_find("Py_BytesMain");
    python.is_program = executable_is_python();
    PUBLISH(python_status.state, python.is_unknown ? PYTHON_ABSENT : PYTHON_DORMANT);
}

// The handle is never closed, as the hooks keep pointers into the library.
void python_notice_module(const struct loaded_module *module) {
    static bool has_tried;
    if (python.this_thread_state || !strstr(module->name, "libpython") ||
        __atomic_exchange_n(&has_tried, true, __ATOMIC_RELAXED))
        return;
    int saved_errno = errno;
    if ((scope = dlopen(module->name, RTLD_LAZY | RTLD_NOLOAD)))
        python_init();
    python.is_program |= is_frozen_program(module->name);
    if (python.is_unknown)
        session_flag(HS_UNKNOWN_PYTHON);
    (void)!dlsym(RTLD_DEFAULT, "malloc"); // clears our error; dlerror takes gettext's lock, which the caller may hold
    errno = saved_errno;
}

static void install_hooks(void) {
    watch_code_objects();
    allocators_install();
    free_lists_close();
}

static bool is_running(void) {
    return LOAD(python_status.state) != PYTHON_ABSENT && python.main_interpreter() && !python_status.is_finalizing();
}

void python_install_hooks(void) {
    if (is_running()) {
        STORE(python_status.state, PYTHON_RUNNING);
        install_hooks();
    }
}

void python_remove_hooks(void) {
    if (!is_running())
        return;
    free_lists_reopen_all_threads();
    free_lists_reopen();
    allocators_remove();
}

void python_remove_hooks_soon(void) { free_lists_reopen_soon(allocators_remove); }

// The first thread state comes after the interpreter has chosen its allocators, and before it makes objects.
bool python_wake(void) {
    static bool has_woken;
    if ((python.uses_tracemalloc ? LOAD(has_woken) : python_status.is_finalizing()) || !python.this_thread_state())
        return false;
    if (!__atomic_exchange_n(&has_woken, true, __ATOMIC_RELAXED)) {
        // A renamed interpreter is known by its main function.
        if (!python.is_program && python.main_function)
            _Unwind_Backtrace(find_main, NULL);
        python.uses_tracemalloc ? bootstrap_arm() : install_hooks();
    } else if (!python.uses_tracemalloc) {
        // A host has started another interpreter.
        allocators_forget_lost();
        free_lists_forget();
        install_hooks();
    }
    if (!python.uses_tracemalloc)
        STORE(python_status.state, PYTHON_RUNNING);
    return !python.uses_tracemalloc;
}

bool python_finish(void) {
    bool is_first = __atomic_exchange_n(&python_status.state, PYTHON_DORMANT, __ATOMIC_SEQ_CST) == PYTHON_RUNNING;
    if (python.is_program) {
        int64_t finish_ns = clock_ns();
        footprint_note_end();
        events_apply_all();
        if (is_first)
            scan_at_end_of_python();
        session_stop(HS_STOP_PYTHON_ENDED);
        if (is_first && session_own_header() && session_stop_reason() == HS_STOP_PYTHON_ENDED)
            STORE(session_own_header()->stop_ns, finish_ns); // before the scan, which is not the program's time
    } else if (is_first || python.uses_tracemalloc) {
        static const char LABEL[] = "end of Python"; // collect/python_end.py knows it
        events_take_named_snapshot(LABEL, strlen(LABEL));
    }
    // The interpreter is about to free the frames of daemon threads, which may be walking them.
    if (python.this_thread_state() && SYSCALL(gettid) == process_page.pid)
        threads_wait_until_idle();
    return python.is_program;
}
