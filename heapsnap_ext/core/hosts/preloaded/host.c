// The host for `heapsnap run`: decides whether a process is recorded, and gives it a file in the state folder.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "base/loader.h"
#include "hooks/new.h"
#include "hooks/next.h"
#include "hosts/preloaded/endings.h"
#include "hosts/preloaded/environment.h"
#include "hosts/preloaded/exec.h"
#include "hosts/start.h"
#include "state/questions.h"
#include "state/store.h"

// Before glibc 2.36, RTLD_NEXT finds a function's oldest version, and these have changed since.
static const char *current_version(const char *name) {
    bool is_spawn = !strcmp(name, "posix_spawn") || !strcmp(name, "posix_spawnp");
    return is_spawn ? "GLIBC_2.15" : !strcmp(name, "quick_exit") ? "GLIBC_2.24" : NULL;
}

void *host_find_next(const char *name) {
    void *current = current_version(name) ? dlvsym(RTLD_NEXT, name, current_version(name)) : NULL;
    void *next = dlsym(RTLD_NEXT, name); // last, since a success clears the other's error
    return current && span_holds(loader_span(current), (uintptr_t)next) ? current : next;
}

static bool is_wanted(const struct hs_config *config, bool is_new_executable) {
    if (SYSCALL(getpid) == config->root_pid)
        return true;
    return config->trace_children && !(is_new_executable && is_skipped(config, (const char *)getauxval(AT_EXECFN)));
}

static int create_state_file(struct hs_config *config, bool is_new_executable) {
    char path[STATE_PATH_BYTES], name[64];
    struct hs_config found;
    int file = SYSCALL(openat, AT_FDCWD, state_path(path, HS_CONFIG_FILE), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return file;
    long size_bytes = SYSCALL(read, file, &found, sizeof found);
    bool is_recorded = size_bytes == sizeof found && found.magic == HS_MAGIC && is_wanted(&found, is_new_executable);
    if (is_recorded && is_new_executable)
        questions_connect(file);
    SYSCALL(close, file);
    if (!is_recorded)
        return -ENOENT;
    *config = found;
    stpcpy(append_number(stpcpy(append_number(name, SYSCALL(getpid)), "-"), clock_ns()), ".state");
    file = SYSCALL(openat, AT_FDCWD, state_path(path, name), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    SYSCALL(fchmod, file, 0600); // whatever the umask
    store_name_file(path);
    return file;
}

// A forked child may have inherited as many descriptors as its soft limit allows.
static int create_past_soft_limit(struct hs_config *config, bool is_new_executable) {
    struct rlimit limit;
    if (SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit))
        return -EMFILE;
    SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &((struct rlimit){limit.rlim_max, limit.rlim_max}));
    int file = create_state_file(config, is_new_executable);
    SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &limit);
    return file;
}

int host_open_state(struct hs_config *config) {
    static bool has_run, is_left_alone; // a forked child inherits them
    bool is_new_executable = !has_run;
    has_run = true;
    int file = -ENOENT;
    if (!is_left_alone && (!is_new_executable || environment_init()))
        file = create_state_file(config, is_new_executable);
    if (file == -EMFILE)
        file = create_past_soft_limit(config, is_new_executable);
    if (file == -ENOENT) {
        is_left_alone = true;
        environment_forget();
    } else if (file < 0) {
        folder_note_unrecordable(UNRECORDABLE_NO_FILES, program_invocation_short_name);
    }
    return file;
}

static void before_fork(void) {
    if (store.header)
        environment_reaches_folder();
}

// Other libraries' constructors may run first, and then their first allocation starts the session.
__attribute__((constructor)) static void start(void) {
    int saved_errno = errno;
    if (enter_core())
        leave_core();
    this_thread.busy = BUSY;
    new_hooks_init();
    exec_hooks_init();
    endings_init();
    pthread_atfork(before_fork, NULL, NULL);
    dlerror();
    leave_core();
    errno = saved_errno;
}
