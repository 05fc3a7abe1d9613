// The host for `heapsnap attach`. The supervisor has one of the program's threads load it and call its functions.
//
// That thread is outside malloc and the loader, but may hold any of the program's locks, the GIL included.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#include "allocators/modules.h"
#include "cpython/interpreter.h"
#include "hosts/redirecting/redirections.h"
#include "hosts/ending.h"
#include "hosts/start.h"
#include "state/questions.h"
#include "state/store.h"

enum { NAP_NS = 100000, MOST_NAPS = 5000, STEP_NS = 5000000 };

// The borrowed thread writes these. The files are set only while a session starts, so a forked child records nothing.
static int config_file = -1, state_file = -1;
static bool is_changing_hooks;
static int forks_under_way; // any thread, atomically

int host_open_state(struct hs_config *config) {
    if (state_file < 0 || SYSCALL(pread64, config_file, config, sizeof *config) != sizeof *config) {
        python_remove_hooks_soon();
        return -1;
    }
    questions_connect(config_file);
    store_leave_file_to_supervisor();
    return SYSCALL(fcntl, state_file, F_DUPFD_CLOEXEC, 0);
}

// Changing the hooks holds the loader's lock, which a child that is forked meanwhile would find held for ever.
// Each side waits only for a while, since the other may be waiting for a lock of its own.
static void before_fork(void) {
    for (int naps = 0;; naps++) {
        __atomic_add_fetch(&forks_under_way, 1, __ATOMIC_SEQ_CST);
        if (!__atomic_load_n(&is_changing_hooks, __ATOMIC_SEQ_CST) || naps == MOST_NAPS)
            return;
        __atomic_sub_fetch(&forks_under_way, 1, __ATOMIC_SEQ_CST);
        sleep_ns(NAP_NS);
    }
}

static void after_fork_in_parent(void) { __atomic_sub_fetch(&forks_under_way, 1, __ATOMIC_SEQ_CST); }

static void after_fork_in_child(void) { forks_under_way = 0, is_changing_hooks = false, state_file = -1; }

__attribute__((constructor)) static void prepare(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    note_normal_exits();
    questions_stop_when_abandoned(python_remove_hooks_soon);
}

// False if the thread was stopped within one of the hooks.
static bool begin_change(void) {
    if (this_thread.busy || this_thread.inside || is_borrowing_memory())
        return false;
    __atomic_store_n(&is_changing_hooks, true, __ATOMIC_SEQ_CST);
    for (int naps = 0; __atomic_load_n(&forks_under_way, __ATOMIC_SEQ_CST) && naps < MOST_NAPS; naps++)
        sleep_ns(NAP_NS);
    return true;
}

// The supervisor waits for this signal, and keeps it from the program. If it is gone, SIGURG does no harm.
static void end_call(int *outcome, int error) {
    STORE(is_changing_hooks, false);
    *outcome = error;
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){1ULL << (SIGURG - 1)}, NULL, sizeof(uint64_t));
    long pid = SYSCALL(getpid), thread = SYSCALL(gettid);
    SYSCALL(tgkill, pid, thread, SIGURG);
}

static void stop(void) {
    session_end();
    redirections_undo();
    python_remove_hooks_soon();
}

static int start(void) {
    session_end(); // one whose supervisor was killed
    redirections_prepare();
    // Until every module's frees are seen, a recorded block could be freed unseen.
    session.pauses = 1;
    if (!session_start())
        return ENOSPC;
    store.header->flags &= ~HS_FORKED;
    store.header->attached_rss_bytes = current_rss_bytes() ?: 1;
    return redirections_apply() ? 0 : EPERM;
}

static int attach(int config, int state) {
    STORE(this_thread.busy, BUSY);
    config_file = config, state_file = state;
    int error = start();
    config_file = state_file = -1;
    if (error)
        stop();
    leave_core();
    return error;
}

static int go_on(void) {
    if (enter_core()) {
        bool is_done = allocators_patch_new_modules(clock_ns() + STEP_NS);
        leave_core();
        if (!is_done)
            return EINPROGRESS;
    }
    python_install_hooks();
    session_pause(-1);
    return 0;
}

static int detach(void) {
    note_ending(HS_DETACHED, 0);
    STORE(this_thread.busy, BUSY);
    stop();
    leave_core();
    return 0;
}

// Each leaves 0 or an error number in `outcome`. After EAGAIN it is to be called again, at another place.
EXPORTED void heapsnap_attach(int *outcome, int config, int state) {
    end_call(outcome, begin_change() ? attach(config, state) : EAGAIN);
}

// Recording begins once this no longer says EINPROGRESS. Between its steps the thread runs on.
EXPORTED void heapsnap_go_on(int *outcome) { end_call(outcome, begin_change() ? go_on() : EAGAIN); }

EXPORTED void heapsnap_detach(int *outcome) { end_call(outcome, begin_change() ? detach() : EAGAIN); }
