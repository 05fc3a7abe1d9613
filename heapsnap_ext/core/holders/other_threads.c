// See other_threads.h.
#include "holders/other_threads.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "holders/children.h"
#include "state/session.h"

enum stage { STARTED, ALLOWED, STOPPED, RELEASED };
enum { POLL_NS = 20000, STAGE_POLL_NS = 10000000, PATIENCE_NS = 1000000000, MOST_ROUNDS = 8 };

static void advance(struct stopper *stopper, enum stage stage) {
    PUBLISH(stopper->stage, stage);
    SYSCALL(futex, &stopper->stage, FUTEX_WAKE, 1);
}

static bool has_reached(struct stopper *stopper, enum stage stage) {
    uint32_t seen = ACQUIRE(stopper->stage);
    if (seen < stage)
        SYSCALL(futex, &stopper->stage, FUTEX_WAIT, seen, &((struct timespec){0, STAGE_POLL_NS}));
    return ACQUIRE(stopper->stage) >= stage;
}

static void save_registers(struct workspace *shared, int32_t tid) {
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof registers};
    if (SYSCALL(ptrace, PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector))
        return;
    if (shared->register_count + sizeof registers / 8 <= MOST_REGISTER_WORDS) {
        memcpy(shared->registers + shared->register_count, &registers, sizeof registers);
        shared->register_count += sizeof registers / 8;
    }
#ifdef __x86_64__
    // A few calls, such as epoll_wait, would fail for having been stopped. This has the kernel restart them too.
    enum { RESTART_UNLESS_HANDLED = 514 };
    if ((long)registers.orig_rax >= 0 && (long)registers.rax == -EINTR) {
        registers.rax = -RESTART_UNLESS_HANDLED;
        SYSCALL(ptrace, PTRACE_SETREGSET, tid, NT_PRSTATUS, &vector);
    }
#endif
}

// Returns how many threads were new. One that is already ours refuses a second seizure.
static size_t interrupt_threads(const struct workspace *shared) {
    char path[64], entries[4096];
    size_t count = 0;
    stpcpy(append_number(stpcpy(path, "/proc/"), shared->stopper.program_pid), "/task");
    long folder = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY), size_bytes;
    while ((size_bytes = SYSCALL(getdents64, folder, entries, sizeof entries)) > 0) {
        for (const char *entry = entries; entry < entries + size_bytes; entry += ((struct dirent64 *)entry)->d_reclen) {
            const char *name = ((struct dirent64 *)entry)->d_name;
            int32_t tid = parse_number(&name, 10);
            // With /proc of another PID namespace, the number could be a stranger's.
            count += tid && tid != shared->tid && !SYSCALL(tgkill, shared->stopper.program_pid, tid, 0) &&
                     !SYSCALL(ptrace, PTRACE_SEIZE, tid) && !SYSCALL(ptrace, PTRACE_INTERRUPT, tid);
        }
    }
    SYSCALL(close, folder);
    return count;
}

static int hold_threads(void *argument) {
    struct workspace *shared = argument;
    struct stopper *stopper = &shared->stopper;
    SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL);
    SYSCALL(prlimit64, 0, RLIMIT_CORE, &((struct rlimit){0}));
    SYSCALL(setpgid, 0, 0);
    while (!has_reached(stopper, ALLOWED))
        if (SYSCALL(getppid) != stopper->program_pid)
            return 0;
    int64_t deadline_ns = clock_ns() + PATIENCE_NS;
    size_t awaited, held_count = 0;
    for (int round = 0; round < MOST_ROUNDS && (awaited = interrupt_threads(shared)); round++) {
        for (int status; awaited && clock_ns() < deadline_ns && held_count < MOST_HELD_THREADS;) {
            long tid = SYSCALL(wait4, -1, &status, __WALL | WNOHANG);
            awaited -= tid > 0;
            if (tid <= 0) {
                sleep_ns(POLL_NS);
            } else if (WIFSTOPPED(status)) {
                save_registers(shared, tid);
                stopper->held[held_count++] = (struct held_thread){tid, status >> 16 ? 0 : WSTOPSIG(status)};
            }
        }
    }
    advance(stopper, STOPPED);
    while (!has_reached(stopper, RELEASED))
        continue;
    for (size_t index = 0; index < held_count; index++)
        SYSCALL(ptrace, PTRACE_DETACH, stopper->held[index].tid, 0, stopper->held[index].signal);
    return 0;
}

// The folder has a link for each thread, and two more.
static bool has_other_threads(void) {
    struct stat status;
    return !SYSCALL(newfstatat, AT_FDCWD, "/proc/self/task", &status, 0) && status.st_nlink > 3;
}

void other_threads_stop(struct workspace *shared) {
    struct stopper *stopper = &shared->stopper;
    if (!has_other_threads() || ACQUIRE(system_call_guard))
        return;
    // A filter may kill the child for its ptrace, and older kernels then kill all who share its memory.
    int flags = SYSCALL(prctl, PR_GET_SECCOMP) ? 0 : CLONE_VM;
    stopper->program_pid = process_page.pid;
    stopper->pid = child_start(hold_threads, shared, stopper->stack + sizeof stopper->stack, flags);
    SYSCALL(prctl, PR_SET_PTRACER, stopper->pid > 0 ? stopper->pid : 0); // for Yama
    advance(stopper, ALLOWED);
    while (stopper->pid > 0 && !has_reached(stopper, STOPPED))
        if (child_has_ended(stopper->pid, false))
            stopper->pid = 0;
}

void other_threads_release(struct workspace *shared) {
    if (shared->stopper.pid > 0) {
        advance(&shared->stopper, RELEASED);
        child_has_ended(shared->stopper.pid, true);
    }
}
