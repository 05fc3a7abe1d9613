// See environment.h.
#include "hosts/preloaded/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/loader.h"
#include "hosts/preloaded/seccomp.h"
#include "state/session.h"
#include "state/store.h"

#define PRELOAD "LD_PRELOAD="
#define STATE HS_STATE_VARIABLE "="

static const char *own_library; // as LD_PRELOAD spells it
static char folders_library[STATE_PATH_BYTES];
static bool is_forgotten;

const char *find_variable(char *const *environment, const char *name_and_sign) {
    const char *value = NULL;
    for (size_t length = strlen(name_and_sign); environment && *environment; environment++)
        if (!strncmp(*environment, name_and_sign, length))
            value = *environment + length; // the loader takes the last
    return value;
}

bool environment_init(void) {
    const char *folder = find_variable(environ, STATE);
    struct loaded_module own;
    if (!folder || strlen(folder) >= sizeof state_folder || !loader_find((uintptr_t)environment_init, &own))
        return false;
    strcpy(state_folder, folder);
    own_library = own.name;
    state_path(folders_library, LIBRARY_NAME);
    return true;
}

void environment_forget(void) { is_forgotten = true; }

static bool can_read(const char *path) { return !SYSCALL(faccessat, AT_FDCWD, path, R_OK); }

bool environment_reaches_folder(void) {
    char path[STATE_PATH_BYTES];
    long error = SYSCALL(faccessat, AT_FDCWD, state_path(path, HS_CONFIG_FILE), R_OK);
    // A vfork child sets its parent's flag. EPERM is a seccomp filter's answer, and says nothing about the folder.
    if (error && error != -EPERM && LOAD(process_page.session_id) != SESSION_UNSTARTED && store.header &&
        session.config.trace_children)
        session_flag(HS_LOST_CHILDREN);
    return !error;
}

bool is_skipped(const struct hs_config *config, const char *path) {
    const char *slash = path ? strrchr(path, '/') : NULL;
    for (const char *pattern = config->skip_patterns; path && *pattern; pattern += strlen(pattern) + 1)
        if (!fnmatch(pattern, path, 0) || (slash && !fnmatch(pattern, slash + 1, 0)))
            return true;
    return false;
}

// A program that the user left out is not missing.
static bool would_be_recorded(const char *program) {
    const struct hs_config *config = &session.config;
    return SYSCALL(getpid) == config->root_pid || (config->trace_children && !is_skipped(config, program));
}

// The run may be over, or the process may have changed its user or its root.
static int choose_library(const char *program, const char *preloads) {
    if (is_forgotten || !environment_reaches_folder())
        return WITHOUT_LIBRARY;
    enum unrecordable reason = !seccomp_allows_new_session() ? UNRECORDABLE_SECCOMP
                             : program                     ? why_unrecordable(program, preloads)
                                                           : RECORDABLE;
    // A static program, such as gosu, changes its user unseen.
    if (reason == UNRECORDABLE_STATIC)
        folder_admit_other_users();
    bool has_own = can_read(own_library);
    bool takes_folders = (!has_own || reason == UNRECORDABLE_STATIC) && can_read(folders_library);
    if (!has_own && !takes_folders)
        reason = UNRECORDABLE_OUT_OF_REACH;
    if (reason && would_be_recorded(program))
        folder_note_unrecordable(reason, program);
    return forbids_preloading(reason) ? WITHOUT_LIBRARY : takes_folders ? WITH_FOLDERS_LIBRARY : WITH_OWN_LIBRARY;
}

static const char *library_of(struct inheritance plan) {
    return plan.library == WITH_OWN_LIBRARY ? own_library : plan.library ? folders_library : NULL;
}

// Spaces or colons divide the list.
static size_t entry_length(const char *list) { return strcspn(list, " :"); }

static bool is_the_core(const char *entry) {
    size_t length = entry_length(entry), name_length = strlen(LIBRARY_NAME);
    return length >= name_length && !strncmp(entry + length - name_length, LIBRARY_NAME, name_length);
}

struct inheritance plan_inheritance(const char *path, char *const *environment) {
    struct inheritance plan = {.environment = environment};
    const char *list = find_variable(environment, PRELOAD), *folder = find_variable(environment, STATE);
    // Another folder belongs to a `heapsnap run` that this process is.
    if (!*state_folder || (folder && strcmp(folder, state_folder)))
        return plan;
    plan.library = choose_library(path, list);
    const char *library = library_of(plan);
    if (library ? folder && list && entry_length(list) == strlen(library) && !strncmp(list, library, strlen(library))
                : !folder && !(list && strstr(list, LIBRARY_NAME)))
        return plan;
    size_t count = 3;
    for (char *const *entry = environment; entry && *entry; entry++)
        count++;
    plan.room_bytes = count * sizeof(char *) + sizeof PRELOAD + (library ? strlen(library) : 0) + 1 +
                      (list ? strlen(list) : 0) + sizeof STATE + strlen(state_folder);
    return plan;
}

// The library goes first, so that it stands in front of an allocator that the program preloads.
static char *append_preloads(char *text, const char *library, const char *list) {
    char *start = stpcpy(text, PRELOAD);
    text = stpcpy(start, library ? library : "");
    for (size_t length; list && *list; list += length + !!list[length])
        if ((length = entry_length(list)) && !is_the_core(list))
            text = mempcpy(text > start ? stpcpy(text, ":") : text, list, length);
    *text = 0;
    return text;
}

char **environment_for_child(struct inheritance plan, void *room) {
    char **copy = room;
    for (char *const *entry = plan.environment; entry && *entry; entry++)
        if (strncmp(*entry, PRELOAD, strlen(PRELOAD)) && strncmp(*entry, STATE, strlen(STATE)))
            *copy++ = *entry;
    char *preloads = (char *)(copy + 3);
    char *folder = append_preloads(preloads, library_of(plan), find_variable(plan.environment, PRELOAD)) + 1;
    stpcpy(stpcpy(folder, STATE), state_folder);
    if (strcmp(preloads, PRELOAD))
        *copy++ = preloads;
    if (plan.library)
        *copy++ = folder;
    *copy = NULL;
    return room;
}
