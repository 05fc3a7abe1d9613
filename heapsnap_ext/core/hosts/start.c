// See start.h.
#include "hosts/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "allocators/modules.h"
#include "base/memory.h"
#include "cpython/interpreter.h"
#include "heap/blocks.h"
#include "heap/footprint.h"
#include "heap/threads.h"
#include "holders/scans.h"
#include "hooks/allocator.h"
#include "hooks/mmap.h"
#include "state/definitions.h"
#include "state/ledger.h"
#include "state/store.h"

enum { COMMAND_BYTES = 8192 };

extern char __start_hs_session[] __attribute__((visibility("hidden")));
extern char __stop_hs_session[] __attribute__((visibility("hidden")));

// Under the start lock.
static uint64_t session_count;
static bool is_prepared;
static int32_t recorded_pid; // a forked child inherits that of its nearest recorded ancestor

static void before_fork(void) {
    if (this_thread.busy && process_page.session_id)
        store_before_interrupting_fork();
}

static void after_fork_in_parent(void) {
    if (this_thread.busy && process_page.session_id)
        store_after_interrupting_fork(false);
}

static void after_fork_in_child(void) {
    if (this_thread.busy && this_thread.session_id == session_count)
        store_after_interrupting_fork(true);
    process_page.session_id = SESSION_UNSTARTED;
    process_page.start_lock = (struct lock){0};
    process_page.pid = SYSCALL(getpid);
    this_thread.sample_budget = 0;
}

// Once for each executable. It may allocate.
static void prepare(void) {
    is_prepared = true;
    SYSCALL(madvise, &process_page, sizeof process_page, MADV_WIPEONFORK);
    loader_init();
    allocator_init();
    mmap_hooks_init();
    python_init();
    // A success clears our failed look-ups. dlerror would take gettext's lock, which malloc's caller may hold.
    (void)!dlsym(RTLD_DEFAULT, "malloc");
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void forget_everything(void) {
    memory_release_all();
    blocks_clear_filter();
    memset(__start_hs_session, 0, __stop_hs_session - __start_hs_session);
}

static void define_command(void) {
    static char command[COMMAND_BYTES];
    define_record(HS_DEFINE_COMMAND, command, read_file("/proc/self/cmdline", command, sizeof command));
}

static bool open_state(bool is_late) {
    bool is_forked = session_count++;
    forget_everything();
    int file = host_open_state(&session.config);
    if (file < 0)
        return false;
    if (!is_prepared)
        prepare();
    if (!store_open(file))
        return false;
    struct hs_header *header = store.header;
    header->pid = process_page.pid;
    // A daemon's parent is gone by now, or never allocated.
    header->parent_pid = recorded_pid && recorded_pid != process_page.pid ? recorded_pid : SYSCALL(getppid);
    recorded_pid = process_page.pid;
    header->stack_count = HS_FIRST_STACK;
    header->flags = (is_forked ? HS_FORKED : 0) | (python.is_unknown ? HS_UNKNOWN_PYTHON : 0);
    allocators_describe(header);
    ledger_init(&header->ledger, &session.config, clock_ns());
    footprint_note_start(allocator.is_glibc);
    scans_start(is_forked || is_late);
    PUBLISH(header->magic, HS_MAGIC);
    define_command();
    record_early_arenas();
    session_pause(0);
    return !header->stop_reason;
}

static void start_locked(bool is_late) {
    int saved_errno = errno;
    STORE(process_page.pid, SYSCALL(getpid));
    bool is_open = open_state(is_late);
    PUBLISH(process_page.session_id, is_open ? session_count : SESSION_STOPPED);
    errno = saved_errno;
}

bool session_start(void) {
    take_start_lock();
    start_locked(true);
    lock_release(&process_page.start_lock);
    return LOAD(process_page.session_id) != SESSION_STOPPED;
}

void session_end(void) {
    take_start_lock();
    if (process_page.session_id != SESSION_UNSTARTED) {
        session_stop(HS_STOP_ASKED);
        threads_wait_until_idle();
        store_close();
    }
    forget_everything();
    PUBLISH(process_page.session_id, SESSION_STOPPED);
    lock_release(&process_page.start_lock);
}

struct thread *join_session(void) {
    if (scans_resume_hook())
        return this_thread.thread;
    struct thread *thread = NULL;
    // The loader allocates before the C library knows the environment.
    if (ACQUIRE(process_page.session_id) != SESSION_STOPPED && (environ || is_prepared) && !is_borrowing_memory()) {
        take_start_lock();
        if (process_page.session_id == SESSION_UNSTARTED)
            start_locked(false);
        uint64_t id = ACQUIRE(process_page.session_id);
        if (id != SESSION_STOPPED && (thread = thread_join())) {
            this_thread.thread = thread;
            this_thread.session_id = id;
        }
        lock_release(&process_page.start_lock);
    }
    if (!thread)
        leave_core();
    return thread;
}
