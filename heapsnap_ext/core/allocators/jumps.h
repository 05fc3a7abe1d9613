// Writes jumps into code that other threads may be running.
#pragma once

#include "allocators/plan.h"

// Makes each entry's site jump to its code: all of them, or none. The sites lie in one segment that is only code.
// Returns NULL, or the reason for a refusal.
const char *jumps_write(const struct entry *entries, size_t count);
