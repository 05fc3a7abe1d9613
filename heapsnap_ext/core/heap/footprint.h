// Tells the supervisor what it cannot find out from outside in time, as a session starts and as it ends.
#pragma once

#include <stdbool.h>

void footprint_note_start(bool malloc_is_glibc);
// The caller is in the core, and holds no lock. It waits for a survey if the kernel's counts leave much unexplained.
void footprint_note_end(void);
