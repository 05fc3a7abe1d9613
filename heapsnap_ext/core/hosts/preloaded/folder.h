// The run's state folder. The supervisor runs this code too.
//
// It has a secret name, inside a folder that no other user can list or enter.
#pragma once

#include "hosts/preloaded/programs.h"
#include "state/store.h"

#define LIBRARY_NAME "libheapsnap.so" // the folder has it too, if the installed one is of no use to some process
#define NOTE_PREFIX "note-"           // links named note-REASON-N, whose text is a program's name

enum { STATE_PATH_BYTES = STORE_PATH_BYTES, STATE_FOLDER_BYTES = STATE_PATH_BYTES - 64 };

// Empty if heapsnap did not start this process. Set once, before the first session.
extern char state_folder[STATE_FOLDER_BYTES];

// None of these allocates or needs a descriptor.
char *state_path(char path[STATE_PATH_BYTES], const char *name);
// For a process of root's that is about to become another user: whoever knows the secret name may add files.
// Each state file stays its owner's alone.
void folder_admit_other_users(void);
// Tells the supervisor. Only a few programs are kept for each reason.
void folder_note_unrecordable(enum unrecordable reason, const char *program);
