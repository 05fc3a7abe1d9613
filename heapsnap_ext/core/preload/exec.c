// The hooks for starting programs: a child keeps the core, whatever environment it is given.
//
// They run in vfork children and signal handlers, so they may not allocate, lock or enter the core.
#include "exec.h"

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../hooks/next.h"
#include "endings.h"
#include "environment.h"

static __typeof__(&execve) next_execve(void) { return NEXT(execve); }
static __typeof__(&execvpe) next_execvpe(void) { return NEXT(execvpe); }
static __typeof__(&fexecve) next_fexecve(void) { return NEXT(fexecve); }

void exec_hooks_init(void) { next_execve(), next_execvpe(), next_fexecve(); }

// The copy lives until the function that uses this returns.
#define FOR_CHILD(environment)                                                                                         \
    ({                                                                                                                 \
        size_t room_bytes = environment_room_bytes(environment);                                                       \
        room_bytes ? environment_for_child(environment, alloca(room_bytes)) : (char **)(environment);                  \
    })

// Lets the supervisor name the programs that never loaded the core. Each ends with a zero byte.
static void log_exec(const char *program) {
    char path[STATE_PATH_BYTES];
    if (!*state_folder || !is_readable((uintptr_t)program))
        return;
    long file = SYSCALL(openat, AT_FDCWD, state_path(path, HS_EXECS_FILE), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0)
        return;
    if (file_size_limit_bytes() == UINT64_MAX)
        SYSCALL(write, file, program, strlen(program) + 1);
    SYSCALL(close, file);
}

static void before_exec(const char *program) {
    // A shell tries each folder on the PATH in turn.
    if (program && (!strchr(program, '/') || !SYSCALL(faccessat, AT_FDCWD, program, X_OK)))
        log_exec(program);
    note_ending(HS_EXECED, 0);
}

static int after_failed_exec(int result) {
    note_ending(HS_NOT_ENDED, 0);
    return result;
}

static int exec_path(const char *path, char *const *arguments, char *const *environment) {
    before_exec(path);
    return after_failed_exec(next_execve()(path, arguments, FOR_CHILD(environment)));
}

static int exec_searching(const char *name, char *const *arguments, char *const *environment) {
    before_exec(name);
    return after_failed_exec(next_execvpe()(name, arguments, FOR_CHILD(environment)));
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
    before_exec(NULL);
    return after_failed_exec(next_fexecve()(file, arguments, FOR_CHILD(environment)));
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) {
    before_exec(NULL);
    return after_failed_exec(syscall(SYS_execveat, folder, path, arguments, FOR_CHILD(environment), flags));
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

#define SPAWN(name)                                                                                                    \
    EXPORTED int name(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,                      \
                      const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {       \
        int error = NEXT(name)(pid, program, actions, attributes, arguments, FOR_CHILD(environment));                  \
        if (!error)                                                                                                    \
            log_exec(program);                                                                                         \
        return error;                                                                                                  \
    }

SPAWN(posix_spawn)
SPAWN(posix_spawnp)

// These two take no environment, so the process's own stands in for as long as they run.
#define WITH_CHILD_ENVIRONMENT(call)                                                                                   \
    ({                                                                                                                 \
        char **own = environ, **lent = FOR_CHILD(own);                                                                 \
        if (lent != own)                                                                                               \
            environ = lent;                                                                                            \
        __auto_type result = call;                                                                                     \
        if (lent != own && environ == lent)                                                                            \
            environ = own;                                                                                             \
        result;                                                                                                        \
    })

EXPORTED int system(const char *command) { return WITH_CHILD_ENVIRONMENT(NEXT(system)(command)); }

EXPORTED FILE *popen(const char *command, const char *mode) {
    return WITH_CHILD_ENVIRONMENT(NEXT(popen)(command, mode));
}
