// The hooks for starting programs: a child keeps the core, whatever environment it is given.
//
// They run in vfork children and signal handlers, so they may not allocate, lock or enter the core.
#include "hosts/preloaded/exec.h"

#include <alloca.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "hooks/next.h"
#include "hosts/preloaded/endings.h"
#include "hosts/preloaded/environment.h"
#include "state/store.h"

static __typeof__(&execve) next_execve(void) { return NEXT(execve); }
static __typeof__(&execvpe) next_execvpe(void) { return NEXT(execvpe); }
static __typeof__(&fexecve) next_fexecve(void) { return NEXT(fexecve); }

static pid_t (*next_bare_fork)(void); // glibc 2.34

void exec_hooks_init(void) {
    next_execve(), next_execvpe(), next_fexecve();
    next_bare_fork = host_find_next("_Fork");
}

// It is meant for signal handlers, and runs no atfork handler.
EXPORTED pid_t _Fork(void) {
    if (this_thread.busy && process_page.session_id)
        store_before_interrupting_fork();
    pid_t pid = (next_bare_fork ? next_bare_fork : fork)();
    store_after_interrupting_fork(!pid);
    return pid;
}

// The copy lives until the function that uses this returns.
#define FOR_CHILD(planned)                                                                                             \
    ({                                                                                                                 \
        struct inheritance plan = planned;                                                                             \
        plan.room_bytes ? environment_for_child(plan, alloca(plan.room_bytes)) : (char **)plan.environment;            \
    })

// A shell tries each folder on the PATH in turn.
static bool is_executable(const char *path) { return !SYSCALL(faccessat, AT_FDCWD, path, X_OK); }

static struct inheritance plan_for_path(const char *path, char *const *environment) {
    return plan_inheritance(is_executable(path) ? path : NULL, environment);
}

// Looks where execvp will.
static struct inheritance plan_for_name(const char *name, char *const *environment) {
    if (strchr(name, '/') || !*state_folder)
        return plan_for_path(name, environment);
    const char *folders = find_variable(environ, "PATH=");
    for (const char *folder = folders ? folders : "/bin:/usr/bin", *end;; folder = end + 1) {
        size_t length = (end = strchrnul(folder, ':')) - folder;
        if (length + strlen(name) < PATH_MAX) {
            char path[length + strlen(name) + 2];
            stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
            if (is_executable(path))
                return plan_inheritance(path, environment);
        }
        if (!*end)
            return plan_inheritance(NULL, environment);
    }
}

static struct inheritance plan_for_file(int file, const char *within, char *const *environment) {
    if (file < 0 || *within == '/' || strlen(within) > NAME_MAX)
        return plan_for_path(within, environment);
    char path[NAME_MAX + 32];
    stpcpy(stpcpy(append_number(stpcpy(path, "/proc/self/fd/"), file), *within ? "/" : ""), within);
    return plan_for_path(path, environment);
}

#define EXEC(call)                                                                                                     \
    ({                                                                                                                 \
        note_ending(HS_EXECED, 0);                                                                                     \
        int result = call;                                                                                             \
        note_ending(HS_NOT_ENDED, 0);                                                                                  \
        result;                                                                                                        \
    })

int exec_path(const char *path, char *const *arguments, char *const *environment) {
    return EXEC(next_execve()(path, arguments, FOR_CHILD(plan_for_path(path, environment))));
}

static int exec_searching(const char *name, char *const *arguments, char *const *environment) {
    return EXEC(next_execvpe()(name, arguments, FOR_CHILD(plan_for_name(name, environment))));
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
    return exec_path(path, arguments, environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[]) {
    return exec_searching(name, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[]) { return exec_path(path, arguments, environ); }
EXPORTED int execvp(const char *name, char *const arguments[]) { return exec_searching(name, arguments, environ); }

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[]) {
    return EXEC(next_fexecve()(file, arguments, FOR_CHILD(plan_for_file(file, "", environment))));
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) {
    char **inherited = FOR_CHILD(plan_for_file(folder, path, environment));
    return EXEC(syscall(SYS_execveat, folder, path, arguments, inherited, flags));
}

static int exec_list(__typeof__(&exec_path) exec, const char *path, const char *first, va_list rest,
                     bool has_environment) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t index = 1; index < count; index++)
        arguments[index] = va_arg(rest, char *);
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(name, exec, has_environment)                                                                         \
    EXPORTED int name(const char *path, const char *first, ...) {                                                      \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = exec_list(exec, path, first, rest, has_environment);                                              \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }

EXEC_LIST(execl, exec_path, false)
EXEC_LIST(execle, exec_path, true)
EXEC_LIST(execlp, exec_searching, false)

// `child` gets a pid or a pidfd. The C library has the last two from glibc 2.39 on.
#define SPAWN(name, plan_for)                                                                                          \
    EXPORTED int name(int *child, const char *program, const posix_spawn_file_actions_t *actions,                      \
                      const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {       \
        __typeof__(&name) next = NEXT(name);                                                                           \
        return next ? next(child, program, actions, attributes, arguments, FOR_CHILD(plan_for(program, environment)))  \
                    : ENOSYS;                                                                                          \
    }

SPAWN(posix_spawn, plan_for_path)
SPAWN(posix_spawnp, plan_for_name)
SPAWN(pidfd_spawn, plan_for_path)
SPAWN(pidfd_spawnp, plan_for_name)
