// The hooks for a process that gives something up: its user, its view of the files, or system calls.
#include <errno.h>
#include <link.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "heap/thread_labels.h"
#include "hooks/next.h"
#include "hosts/preloaded/endings.h"
#include "hosts/preloaded/exec.h"
#include "hosts/preloaded/folder.h"
#include "hosts/preloaded/seccomp.h"
#include "stacks/modules.h"

static void before_becoming(uid_t user) {
    if (user && user != (uid_t)-1)
        folder_admit_other_users();
}

EXPORTED int setuid(uid_t user) { return before_becoming(user), NEXT(setuid)(user); }
EXPORTED int seteuid(uid_t user) { return before_becoming(user), NEXT(seteuid)(user); }
EXPORTED int setfsuid(uid_t user) { return before_becoming(user), NEXT(setfsuid)(user); }

EXPORTED int setreuid(uid_t real, uid_t effective) {
    return before_becoming(real), before_becoming(effective), NEXT(setreuid)(real, effective);
}

EXPORTED int setresuid(uid_t real, uid_t effective, uid_t saved) {
    return before_becoming(real), before_becoming(effective), NEXT(setresuid)(real, effective, saved);
}

static int learn_module(struct dl_phdr_info *module, size_t size_bytes, void *unused) {
    rule_for((uintptr_t)module->dlpi_phdr);
    return 0;
}

// Afterwards neither the modules' files nor the state folder can be found, so the session starts now.
static void before_new_root(void) {
    if (!enter_core())
        return;
    dl_iterate_phdr(learn_module, NULL);
    leave_core();
}

EXPORTED int chroot(const char *path) {
    if (!SYSCALL(geteuid)) // it is refused to others
        before_new_root();
    return NEXT(chroot)(path);
}

EXPORTED int pivot_root(const char *new_root, const char *old_root) {
    return syscall(SYS_pivot_root, new_root, old_root);
}

static long forward(long number, const long given[6]) {
    return NEXT(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static long confine(long number, const long given[6], bool is_strict) {
    // A forked child gets its state file as it first enters the core, which would be too late.
    if (enter_core())
        leave_core();
    if (is_strict)
        seccomp_before_strict_mode();
    long result = forward(number, given);
    if (!is_strict && result >= 0)
        seccomp_add_filter((const struct sock_fprog *)given[2]);
    return result;
}

#define ARGUMENTS_AFTER(last, given)                                                                                   \
    va_list list;                                                                                                      \
    va_start(list, last);                                                                                              \
    for (long *argument = given; argument < (given) + 6; argument++)                                                   \
        *argument = va_arg(list, long);                                                                                \
    va_end(list)

static long control_process(const long given[6]) {
    if ((int)given[0] == PR_SET_NAME) {
        long result = forward(SYS_prctl, given);
        if (!result)
            note_thread_name(SYSCALL(gettid), (const char *)given[1]);
        return result;
    }
    int mode = (int)given[0] == PR_SET_SECCOMP ? given[1] : SECCOMP_MODE_DISABLED;
    return mode == SECCOMP_MODE_STRICT || mode == SECCOMP_MODE_FILTER
               ? confine(SYS_prctl, given, mode == SECCOMP_MODE_STRICT)
               : forward(SYS_prctl, given);
}

EXPORTED int prctl(int option, ...) {
    long given[7] = {option};
    ARGUMENTS_AFTER(option, given + 1);
    return control_process(given);
}

// libseccomp and libcap make their calls through this, and so does the core.
EXPORTED long syscall(long number, ...) {
    long given[6];
    ARGUMENTS_AFTER(number, given);
    switch (number) {
    case SYS_prctl:
        return control_process(given);
    case SYS_seccomp: // libseccomp tests for strict mode with flags that make the call fail
        if ((int)given[0] == SECCOMP_SET_MODE_FILTER || ((int)given[0] == SECCOMP_SET_MODE_STRICT && !(int)given[1]))
            return confine(number, given, (int)given[0] == SECCOMP_SET_MODE_STRICT);
        break;
    case SYS_setreuid:
    case SYS_setresuid:
        before_becoming(given[1]);
        __attribute__((fallthrough));
    case SYS_setuid:
        before_becoming(given[0]);
        break;
    case SYS_pivot_root:
        before_new_root();
        break;
    case SYS_execve:
        return exec_path((const char *)given[0], (char *const *)given[1], (char *const *)given[2]);
    case SYS_exit_group:
        note_ending(HS_EXITED, given[0]);
    }
    return forward(number, given);
}
