// See bootstrap.h. All of it is C, so that no profiler, debugger or traceback meets a frame of ours.
#include "cpython/tracemalloc/bootstrap.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "cpython/interpreter.h"
#include "cpython/tracemalloc/exclusion.h"
#include "cpython/tracemalloc/stable_api.h"
#include "cpython/tracemalloc/traces.h"
#include "state/session.h"

// Only built-in modules. The exit handler is the first, so it runs last. Workers of multiprocessing leave by _exit.
static const char SOURCE[] = "import atexit, posix, sys\n"
                             "if sys.version_info < (3, 12): from gc import disable, enable, isenabled\n"
                             "from _tracemalloc import *\n"
                             "from _tracemalloc import _get_object_traceback, _get_traces\n"
                             "atexit.register(finish)\n"
                             "posix.register_at_fork(before=before_fork, after_in_child=after_fork)\n"
                             "original_exit, posix._exit = posix._exit, _exit\n";

enum { SPARE_READING_NS = 50000000, READING_PERIOD_NS = 20000000, HELPER_REST_NS = 2000000 };
enum { LEAST_CHANGE_BYTES = 256 << 10, PEAK_STEP = 10, TIME_SHARE = 10, FRAMES_PER_SHOWN_FRAME = 4 };

struct stable_api api;

// Any thread, atomically.
static enum { UNSTARTED, TRACING, FINISHED } phase;
static enum { NO_HELPER, HELPER_BUSY, HELPER_DONE } helper_state;
static bool is_poll_queued, is_polling;
static int64_t next_helper_ns;

static pthread_t main_thread, helper;
static void *globals;
// Written while `is_polling`.
static void *witness; // an object that has a trace unless the program has cleared them
static uint64_t highest_bytes;
static int64_t start_ns, last_reading_ns, spent_ns;

static void *global(const char *name) { return api.PyDict_GetItemString(globals, name); }
static void *call(const char *name) { return api.PyObject_CallFunction(global(name), NULL); }
static void *none(void) { return api.Py_BuildValue(""); }

static void flag(enum hs_flag flag) {
    if (enter_core()) {
        session_flag(flag);
        leave_core();
    }
}

// A run of the import machinery's frames is shown as one, so tracemalloc must keep more than the depth.
static void start_tracing(void) {
    api.Py_DecRef(api.PyObject_CallFunction(global("start"), "i", session.config.depth * FRAMES_PER_SHOWN_FRAME));
    exclusion_allocators(ABOVE_TRACEMALLOC);
    api.Py_DecRef(witness);
    witness = api.Py_BuildValue("y", "heapsnap");
    flag(HS_TRACEMALLOC);
}

static uint64_t traced_bytes(void) {
    void *traceback = witness ? api.PyObject_CallFunction(global("_get_object_traceback"), "O", witness) : NULL;
    if (traceback && !api.PyObject_IsTrue(traceback)) {
        flag(HS_TRACES_CLEARED);
        start_tracing();
    }
    api.Py_DecRef(traceback);
    void *sizes = call("get_traced_memory");
    uint64_t size_bytes = sizes ? number_at(sizes, 0) : traces_shown_bytes();
    api.Py_DecRef(sizes);
    return size_bytes;
}

// A reading takes time for each live block. Steps to a new peak and deep falls are few, and the rest share a budget.
static bool is_reading_due(uint64_t size_bytes, int64_t now_ns) {
    uint64_t shown_bytes = traces_shown_bytes();
    if (size_bytes > highest_bytes + highest_bytes / PEAK_STEP + LEAST_CHANGE_BYTES ||
        (size_bytes + LEAST_CHANGE_BYTES < shown_bytes / 2 && shown_bytes > highest_bytes / 2))
        return true;
    uint64_t change_bytes = size_bytes > shown_bytes ? size_bytes - shown_bytes : shown_bytes - size_bytes;
    return spent_ns < SPARE_READING_NS + (now_ns - start_ns) / TIME_SHARE &&
           (change_bytes > LEAST_CHANGE_BYTES + shown_bytes / PEAK_STEP ||
            now_ns - last_reading_ns > READING_PERIOD_NS);
}

// Before 3.12, the tuples of the traces would set off collections that the program does not have alone.
static void read_traces(void) {
    void *was_collecting = global("isenabled") ? call("isenabled") : NULL;
    bool pauses_collections = was_collecting && api.PyObject_IsTrue(was_collecting);
    if (pauses_collections)
        api.Py_DecRef(call("disable"));
    void *traces = call("_get_traces");
    if (traces)
        traces_show(traces);
    api.Py_DecRef(traces);
    api.PyErr_Clear();
    if (pauses_collections)
        api.Py_DecRef(call("enable"));
    api.Py_DecRef(was_collecting);
}

// With the GIL.
static void poll_traces(bool must_read) {
    if (LOAD(phase) != TRACING || LOAD(process_page.session_id) == SESSION_STOPPED ||
        __atomic_exchange_n(&is_polling, true, __ATOMIC_ACQUIRE))
        return;
    int saved_errno = errno;
    bool was_inside = this_thread.inside;
    this_thread.inside = true;
    uint64_t size_bytes = traced_bytes();
    int64_t now_ns = clock_ns();
    if (must_read || is_reading_due(size_bytes, now_ns)) {
        read_traces();
        highest_bytes = size_bytes > highest_bytes ? size_bytes : highest_bytes;
        last_reading_ns = clock_ns();
        spent_ns += last_reading_ns - now_ns;
    }
    api.PyErr_Clear();
    this_thread.inside = was_inside;
    errno = saved_errno;
    PUBLISH(is_polling, false);
}

static int poll_in_main_thread(void *unused) {
    poll_traces(false);
    STORE(is_poll_queued, false);
    return 0;
}

static void *poll_in_helper(void *unused) {
    int gil_state = api.PyGILState_Ensure();
    poll_traces(false);
    api.PyGILState_Release(gil_state);
    STORE(next_helper_ns, clock_ns() + HELPER_REST_NS);
    PUBLISH(helper_state, HELPER_DONE);
    return NULL;
}

// On success, the caller is the one who may start the next helper.
static bool claim_helper(void) {
    __typeof__(helper_state) before = __atomic_exchange_n(&helper_state, HELPER_BUSY, __ATOMIC_ACQ_REL);
    if (before == HELPER_DONE)
        pthread_join(helper, NULL);
    return before != HELPER_BUSY;
}

// Pending calls run only in the main thread, which may be waiting. So other threads get a helper for one poll.
static bool start_helper(void) {
    if (clock_ns() < LOAD(next_helper_ns) || !claim_helper())
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (ACQUIRE(phase) != TRACING || pthread_create(&helper, NULL, poll_in_helper, NULL))
        PUBLISH(helper_state, NO_HELPER);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return true;
}

// With the GIL.
static void wait_for_helper(void) {
    if (ACQUIRE(helper_state) == NO_HELPER)
        return;
    void *thread_state = api.PyEval_SaveThread();
    while (!claim_helper())
        sleep_ns(HELPER_REST_NS / 10);
    PUBLISH(helper_state, NO_HELPER);
    api.PyEval_RestoreThread(thread_state);
}

bool bootstrap_request_poll(void) {
    if (ACQUIRE(phase) != TRACING || LOAD(is_polling) || LOAD(process_page.session_id) == SESSION_STOPPED)
        return true;
    int saved_errno = errno;
    bool is_taken = true;
    if (!pthread_equal(pthread_self(), main_thread))
        is_taken = start_helper();
    else if (!__atomic_exchange_n(&is_poll_queued, true, __ATOMIC_RELAXED) &&
             api.Py_AddPendingCall(poll_in_main_thread, NULL))
        STORE(is_poll_queued, false);
    errno = saved_errno;
    return is_taken;
}

static void take_last_reading(void) {
    STORE(next_helper_ns, INT64_MAX);
    wait_for_helper();
    poll_traces(true);
    STORE(next_helper_ns, 0);
}

static void *finish(void *self, void *unused) {
    take_last_reading();
    __atomic_store_n(&phase, FINISHED, __ATOMIC_SEQ_CST);
    wait_for_helper();
    if (enter_core()) {
        python_finish();
        leave_core();
    }
    traces_show(NULL); // for a host that goes on
    return none();
}

static void *exit_at_once(void *self, void *arguments, void *keywords) {
    take_last_reading();
    return api.PyObject_Call(global("original_exit"), arguments, keywords);
}

// Python warns of a fork while there are other threads.
static void *before_fork(void *self, void *unused) {
    wait_for_helper();
    return none();
}

// What the child inherited stays the parent's.
static void *after_fork(void *self, void *unused) {
    main_thread = pthread_self();
    helper_state = NO_HELPER;
    is_poll_queued = is_polling = false;
    highest_bytes = next_helper_ns = 0;
    traces_forget_large();
    if (phase == TRACING) {
        api.Py_DecRef(call("clear_traces"));
        start_tracing();
        api.PyErr_Clear();
    }
    return none();
}

static void start(void) {
    static struct python_method methods[] = {
        {"finish", finish, TAKES_NOTHING, NULL},
        {"before_fork", before_fork, TAKES_NOTHING, NULL},
        {"after_fork", after_fork, TAKES_NOTHING, NULL},
        {"_exit", exit_at_once, TAKES_ARGUMENTS | TAKES_KEYWORDS, "Exit to the system with specified status."},
    };
    void *module = api.Py_BuildValue("s", "posix");
#define ITEM(index) methods[index].name, api.PyCFunction_NewEx(&methods[index], NULL, module)
    globals = api.Py_BuildValue("{sNsNsNsN}", ITEM(0), ITEM(1), ITEM(2), ITEM(3));
    if (globals && api.PyRun_StringFlags(SOURCE, FILE_INPUT, globals, globals, NULL)) {
        main_thread = pthread_self();
        start_ns = clock_ns();
        exclusion_tracked_blocks();
        start_tracing();
        PUBLISH(phase, TRACING);
    }
    api.PyErr_Clear();
}

// The first event of a whole interpreter comes before `site` is imported or any of the program's code is compiled.
static int on_audit_event(const char *event, void *arguments, void *unused) {
    static bool has_started;
    if (!has_started && api.Py_IsInitialized()) {
        has_started = true;
        start();
    } else if (!strcmp(event, "os.exec")) {
        take_last_reading();
    }
    return 0;
}

void bootstrap_arm(void) {
    exclusion_allocators(BELOW_TRACEMALLOC);
    api.PySys_AddAuditHook(on_audit_event, NULL);
}

bool bootstrap_find_functions(void *scope) {
    // New in 3.9. Before it, a pending call that comes as the interpreter ends prints an error.
    bool has_all = dlsym(scope, "PyInterpreterState_Get");
#define FIND(result, name, ...) has_all &= (api.name = dlsym(scope, #name)) != NULL;
    EACH_STABLE_FUNCTION(FIND)
    return has_all;
}
