// See children.h.
#include "holders/children.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

// No atfork handler runs, and no debugger of the program follows the child.
long child_start(int (*function)(void *), void *argument, void *stack_end, int clone_flags) {
    uint64_t all_signals = UINT64_MAX, mask;
    clone_flags |= CLONE_UNTRACED;
    if (ACQUIRE(system_call_guard) && !system_call_guard(SYS_clone, (const long[6]){clone_flags, (long)stack_end}))
        return -1;
    // Nothing is gained by a child that could not be waited for.
    if (SYSCALL(wait4, INT32_MAX, NULL, __WCLONE | WNOHANG) != -ECHILD ||
        SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask))
        return -1;
    long pid = clone(function, stack_end, clone_flags, argument);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return pid;
}

bool child_has_ended(int32_t pid, bool waits) {
    long result = -EINTR;
    while (pid > 0 && result == -EINTR)
        result = SYSCALL(wait4, pid, NULL, __WCLONE | (waits ? 0 : WNOHANG));
    return result != 0;
}
