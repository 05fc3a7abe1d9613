// See folder.h.
#include "hosts/preloaded/folder.h"

#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "state/layout.h"

enum { NOTES_PER_REASON = 8 };

char state_folder[STATE_FOLDER_BYTES];

char *state_path(char path[STATE_PATH_BYTES], const char *name) {
    stpcpy(stpcpy(stpcpy(path, state_folder), "/"), name);
    return path;
}

void folder_admit_other_users(void) {
    char path[STATE_PATH_BYTES];
    if (!*state_folder || SYSCALL(geteuid) || SYSCALL(fchmodat, AT_FDCWD, state_path(path, HS_CONFIG_FILE), 0644))
        return;
    SYSCALL(fchmodat, AT_FDCWD, state_path(path, LIBRARY_NAME), 0644);
    SYSCALL(fchmodat, AT_FDCWD, state_folder, 01733);
    SYSCALL(fchmodat, AT_FDCWD, state_path(path, ".."), 0711);
}

void folder_note_unrecordable(enum unrecordable reason, const char *program) {
    if (!*state_folder || !program)
        return;
    unsigned hash = 0;
    for (const char *letter = program; *letter; letter++)
        hash = hash * 33 + *letter;
    char path[STATE_PATH_BYTES], *end = strchr(state_path(path, NOTE_PREFIX), 0);
    memcpy(end, (char[]){'0' + reason / 10, '0' + reason % 10, '-', '0' + hash % NOTES_PER_REASON, 0}, 5);
    SYSCALL(symlinkat, program, AT_FDCWD, path);
}
