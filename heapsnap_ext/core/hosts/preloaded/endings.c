// See endings.h.
#include "hosts/preloaded/endings.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hooks/next.h"
#include "state/definitions.h"
#include "state/store.h"

static __typeof__(&_exit) next_exit(void) { return NEXT(_exit); }

EXPORTED void _exit(int status) {
    note_ending(HS_EXITED, status);
    next_exit()(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status) __attribute__((alias("_exit"), nothrow, leaf));

// These two end a process within the C library, where no hook is called.
EXPORTED void quick_exit(int status) {
    note_ending(HS_EXITED, status);
    NEXT(quick_exit)(status);
    __builtin_unreachable();
}

EXPORTED int daemon(int keeps_folder, int keeps_streams) {
    note_ending(HS_EXITED, 0);
    int result = NEXT(daemon)(keeps_folder, keeps_streams);
    note_ending(HS_NOT_ENDED, 0);
    return result;
}

void note_child(pid_t pid, int status) {
    enum { MOST_CHILDREN = 1 << 18 };
    static PER_SESSION uint32_t count;
    if (status < 0 || !WIFSIGNALED(status) || LOAD(count) >= MOST_CHILDREN || !enter_core())
        return;
    __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    define_record(HS_DEFINE_CHILD, &(struct hs_child_record){clock_ns(), pid, status}, sizeof(struct hs_child_record));
    leave_core();
}

static __typeof__(&wait4) next_wait4(void) { return NEXT(wait4); }
static __typeof__(&waitid) next_waitid(void) { return NEXT(waitid); }

static pid_t wait_and_note(pid_t wanted, int *wanted_status, int options, struct rusage *usage) {
    int own_status, *status = wanted_status ? wanted_status : &own_status;
    pid_t pid = next_wait4()(wanted, status, options, usage);
    if (pid > 0)
        note_child(pid, *status);
    return pid;
}

EXPORTED pid_t wait(int *status) { return wait_and_note(-1, status, 0, NULL); }
EXPORTED pid_t waitpid(pid_t pid, int *status, int options) { return wait_and_note(pid, status, options, NULL); }
EXPORTED pid_t wait3(int *status, int options, struct rusage *usage) {
    return wait_and_note(-1, status, options, usage);
}

EXPORTED pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage) {
    return wait_and_note(pid, status, options, usage);
}

EXPORTED int waitid(idtype_t type, id_t id, siginfo_t *info, int options) {
    int result = next_waitid()(type, id, info, options);
    if (!result && info && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        note_child(info->si_pid, info->si_status);
    return result;
}

void endings_init(void) {
    next_exit(), next_wait4(), next_waitid();
    note_normal_exits();
}
