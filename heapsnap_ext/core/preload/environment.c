// See environment.h.
#include "environment.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../loader.h"
#include "../state.h"

#define PRELOAD "LD_PRELOAD="
#define STATE HS_STATE_VARIABLE "="

char state_folder[STATE_FOLDER_BYTES];
static const char *library; // as LD_PRELOAD spells it
static bool is_forgotten;

// Not getenv, which a shell may replace with one that does not work yet.
static const char *find_value(char *const *environment, const char *name_and_sign) {
    const char *value = NULL;
    for (size_t length = strlen(name_and_sign); environment && *environment; environment++)
        if (!strncmp(*environment, name_and_sign, length))
            value = *environment + length; // the loader takes the last
    return value;
}

bool environment_init(void) {
    const char *folder = find_value(environ, STATE);
    struct loaded_module own;
    if (!folder || strlen(folder) >= sizeof state_folder || !loader_find((uintptr_t)environment_init, &own))
        return false;
    strcpy(state_folder, folder);
    library = own.name;
    return true;
}

char *state_path(char path[STATE_PATH_BYTES], const char *name) {
    append_text(append_text(append_text(path, state_folder), "/"), name);
    return path;
}

void environment_forget(void) { is_forgotten = true; }

// The run may be over, or the process may have changed its user or its root.
static bool child_can_be_recorded(void) {
    char path[STATE_PATH_BYTES];
    return !is_forgotten && !SYSCALL(faccessat, AT_FDCWD, state_path(path, HS_CONFIG_FILE), R_OK) &&
           !SYSCALL(faccessat, AT_FDCWD, library, R_OK);
}

// Where the library stands in a list that spaces or colons divide, or NULL.
static const char *find_library(const char *list) {
    for (size_t length; list && *list; list += length + !!list[length])
        if ((length = strcspn(list, " :")) == strlen(library) && !strncmp(list, library, length))
            return list;
    return NULL;
}

size_t environment_room_bytes(char *const *environment) {
    if (!*state_folder)
        return 0;
    const char *list = find_value(environment, PRELOAD), *folder = find_value(environment, STATE);
    // Another folder belongs to a `heapsnap run` that this process is.
    if (folder && strcmp(folder, state_folder))
        return 0;
    if (child_can_be_recorded() ? folder && find_library(list) == list && list : !folder && !find_library(list))
        return 0;
    size_t count = 3;
    for (char *const *entry = environment; entry && *entry; entry++)
        count++;
    return count * sizeof(char *) + sizeof PRELOAD + strlen(library) + 1 + (list ? strlen(list) : 0) + sizeof STATE +
           strlen(state_folder);
}

// The library goes first, so that it stands in front of an allocator that the program preloads.
static char *append_preloads(char *text, const char *list, bool with_library) {
    const char *own = find_library(list), *after = own ? own + strlen(library) : list;
    char *start = text = append_text(text, PRELOAD);
    if (with_library)
        text = append_text(append_text(text, library), ":");
    if (own)
        text = mempcpy(text, list, own - list);
    text = append_text(text, after + (own && *after));
    if (text > start && strchr(" :", text[-1]))
        *--text = 0;
    return text;
}

char **environment_for_child(char *const *environment, void *room) {
    const char *list = find_value(environment, PRELOAD);
    char **copy = room;
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, PRELOAD, strlen(PRELOAD)) && strncmp(*entry, STATE, strlen(STATE)))
            *copy++ = *entry;
    bool is_recorded = child_can_be_recorded();
    char *preloads = (char *)(copy + 3), *folder = append_preloads(preloads, list ? list : "", is_recorded) + 1;
    append_text(append_text(folder, STATE), state_folder);
    if (strcmp(preloads, PRELOAD))
        *copy++ = preloads;
    if (is_recorded)
        *copy++ = folder;
    *copy = NULL;
    return room;
}
