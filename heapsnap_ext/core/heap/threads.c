// See threads.h.
#include "heap/threads.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "base/memory.h"
#include "heap/events.h"
#include "state/session.h"

enum { SETTLE_NS = 200000, MOST_WAITS = 50000, SPARE_LEVELS = 8, LEVELS_PER_PYTHON_FRAME = 4 };

static PER_SESSION struct thread *threads;
static PER_SESSION struct thread *next_to_offer; // the rest of the list since dead threads were last swept
static PER_SESSION size_t joins_until_sweep;

static bool is_alive(int32_t tid) { return SYSCALL(tgkill, process_page.pid, tid, 0) != -ESRCH; }

// A sweep costs a system call for each thread, so sweeps become rarer as the live threads grow in number.
static void sweep_dead_threads(int32_t own_tid) {
    size_t live_count = 0;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (thread->tid && (thread->tid == own_tid || !is_alive(thread->tid)))
            STORE(thread->tid, 0);
        live_count += thread->tid != 0;
    }
    next_to_offer = threads;
    joins_until_sweep = live_count / 2;
}

static struct thread *take_spare(void) {
    while (next_to_offer && next_to_offer->tid)
        next_to_offer = next_to_offer->next;
    return next_to_offer;
}

static struct thread *make_thread(void) {
    uint32_t depth = session.config.depth;
    uint32_t levels = depth * (session.config.native ? LEVELS_PER_PYTHON_FRAME : 1) + SPARE_LEVELS;
    struct thread *thread = memory_take(sizeof *thread + native_walker_bytes(levels));
    if (!thread || !events_add_ring(thread))
        return NULL;
    native_walker_init(&thread->native, thread + 1, levels);
    thread->next = threads;
    PUBLISH(threads, thread);
    return thread;
}

struct thread *thread_join(void) {
    int32_t tid = SYSCALL(gettid);
    if (!take_spare() && !joins_until_sweep--)
        sweep_dead_threads(tid);
    struct thread *thread = take_spare() ? take_spare() : make_thread();
    if (!thread) {
        session_stop(HS_STOP_NO_ROOM);
        return NULL;
    }
    native_walker_forget(&thread->native);
    recent_stacks_forget(&thread->recent_stacks);
    thread->random = thread->churn.newest_block = 0;
    STORE(thread->busy, &this_thread.busy);
    PUBLISH(thread->tid, tid);
    thread_label_start(thread, tid);
    return thread;
}

struct thread *thread_find(int32_t tid) {
    struct thread *thread = ACQUIRE(threads);
    while (thread && ACQUIRE(thread->tid) != tid)
        thread = thread->next;
    return thread;
}

void threads_forget(void) { threads = next_to_offer = NULL; }

// The kernel reads the flag, as it may have been unmapped with a dead thread's stack.
static bool stays_busy(const struct thread *thread) {
    long result = SYSCALL(futex, LOAD(thread->busy), FUTEX_WAIT_PRIVATE, BUSY, &((struct timespec){0, SETTLE_NS}));
    return result == -ETIMEDOUT || result == -EINTR;
}

void threads_wait_until_idle(void) {
    int32_t own_tid = SYSCALL(gettid);
    bool has_settled = false;
    for (struct thread *thread = ACQUIRE(threads); thread; thread = thread->next) {
        int32_t tid = ACQUIRE(thread->tid);
        if (!tid || tid == own_tid || !is_alive(tid))
            continue;
        // `enter_core` has no fence, so a flag that was just set needs time to leave its processor's store buffer.
        for (int64_t until_ns = clock_ns() + SETTLE_NS; !has_settled; has_settled = clock_ns() >= until_ns)
            sleep_ns(SETTLE_NS);
        for (int waits = 0; waits < MOST_WAITS && stays_busy(thread) && is_alive(tid);)
            waits++;
    }
}
