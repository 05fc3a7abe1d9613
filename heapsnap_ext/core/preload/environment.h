// The two variables that make a new executable load the core and find the state folder.
#pragma once

#include "../system.h"

// Empty if heapsnap did not start this process. Set once, before the first session.
extern char state_folder[];

// Reads the variables. False if they are absent.
bool environment_init(void);
// Removes them, so that this process's descendants are left alone.
void environment_forget(void);

// The bytes that `environment_for_child` needs; 0 if the environment is right as it is. Neither function allocates.
size_t environment_room_bytes(char *const *environment);
// A copy with the variables put back or, if the child could not use them, taken out.
char **environment_for_child(char *const *environment, void *room);

// The path of a file in the state folder.
enum { STATE_FOLDER_BYTES = 512, STATE_PATH_BYTES = STATE_FOLDER_BYTES + 64 };
char *state_path(char path[STATE_PATH_BYTES], const char *name);
