// Holds the program's other threads still during the scan at its exit, and reads their registers.
//
// By then the program's destructors have run, so a thread that was given the extra time could crash or print more.
// A child does it with ptrace. Where that is not allowed, the threads run on, and only their stacks are seen.
#pragma once

#include "holders/frozen.h"

// Until they are released, the caller takes no lock, since one of them may hold it.
void other_threads_stop(struct workspace *shared);
void other_threads_release(struct workspace *shared);
