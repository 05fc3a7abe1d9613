// Reads the name of a `threading.Thread` without calling the interpreter, since a hook may run no Python code.
//
// The calling thread is attached. Before 3.14 the kernel never learns the name, and then only its first 15 bytes.
#pragma once

#include "base/system.h"

// Whether this is the code of `Thread._bootstrap`, the outermost frame of every thread that `threading` starts.
bool is_thread_bootstrap(const void *code);
// The str that names the Thread of such a frame, or NULL. `index` remembers where it was among the attributes.
const void *thread_name_in(const char *frame, uint32_t *index);
