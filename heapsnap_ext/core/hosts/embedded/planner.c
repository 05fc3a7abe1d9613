// See planner.h.
//
// The planner runs as a program of its own. Python code could not run here: the loader's lock is held, and a thread
// that got the GIL meanwhile might wait for that lock. It is a grandchild, so that the program gets no SIGCHLD and
// cannot reap it.
#include "hosts/embedded/planner.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "allocators/plans.h"
#include "allocators/search.h"
#include "hosts/redirecting/redirections.h"

enum { STACK_BYTES = 16384, MOST_VARIABLES = 1024, MOST_SECONDS = 60, FIRST_FREE_FILE = 3 };

// Under the modules' lock.
static _Alignas(16) char stacks[2][STACK_BYTES];
static const char *environment[MOST_VARIABLES + 1];
static int module_file, plan_file;

static int become_planner(void *unused) {
    const char *python = query_part(QUERY_PYTHON);
    const char *arguments[] = {python, "-P", "-m", "heapsnap.allocators.answers", query_part(QUERY_NAMED_ALLOCATORS),
                               NULL};
    int input = SYSCALL(fcntl, module_file, F_DUPFD_CLOEXEC, FIRST_FREE_FILE);
    int output = SYSCALL(fcntl, plan_file, F_DUPFD_CLOEXEC, FIRST_FREE_FILE);
    SYSCALL(dup3, input, STDIN_FILENO, 0);
    SYSCALL(dup3, output, STDOUT_FILENO, 0);
    SYSCALL(close, STDERR_FILENO);
    SYSCALL(openat, AT_FDCWD, "/dev/null", O_WRONLY);
    SYSCALL(setitimer, ITIMER_REAL, &((struct itimerval){.it_value.tv_sec = MOST_SECONDS}), NULL);
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){1ULL << (SIGALRM - 1)}, NULL, sizeof(uint64_t));
    return SYSCALL(execve, python, arguments, environment);
}

static void run_and_wait(int (*function)(void *), char *stack, int exit_signal) {
    int pid = clone(function, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | exit_signal, NULL);
    while (pid > 0 && SYSCALL(wait4, pid, NULL, __WALL, NULL) == -EINTR)
        ;
}

static int become_planners_parent(void *unused) {
    run_and_wait(become_planner, stacks[1], SIGCHLD);
    return 0;
}

static long run_planner(int file, struct plan *plan) {
    uint64_t all_signals = UINT64_MAX, old_signals;
    if (!*query_part(QUERY_PYTHON) || (plan_file = SYSCALL(memfd_create, "heapsnap", MFD_CLOEXEC)) < 0)
        return -1;
    module_file = file;
    size_t count = 0;
    for (char **variable = environ; variable && *variable && count < MOST_VARIABLES; variable++)
        if (strncmp(*variable, "LD_PRELOAD=", strlen("LD_PRELOAD=")))
            environment[count++] = *variable;
    environment[count] = NULL;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &old_signals, sizeof old_signals);
    run_and_wait(become_planners_parent, stacks[0], 0);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &old_signals, NULL, sizeof old_signals);
    long size_bytes = SYSCALL(pread64, plan_file, plan, sizeof *plan, 0);
    SYSCALL(close, plan_file);
    return size_bytes;
}

void patch_allocators(void) {
    ask_planner = run_planner;
    redirections_patch_allocators();
}
