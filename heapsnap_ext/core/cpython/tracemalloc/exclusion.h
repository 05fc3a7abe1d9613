// --tracer=tracemalloc: keeps what tracemalloc sees from the hooks for malloc, so that each block counts once.
#pragma once

#include <stdbool.h>

#include "base/arch/arch.h"

// The upper layer also leaves out tracemalloc's own tables. It goes when tracemalloc stops, and the lower one stays.
enum exclusion_layer { BELOW_TRACEMALLOC, ABOVE_TRACEMALLOC };
void exclusion_allocators(enum exclusion_layer layer);
// For what extensions such as numpy take from malloc and then report to tracemalloc. It may allocate.
void exclusion_tracked_blocks(void);
// Whether a block that has reached the hook for malloc is part of tracemalloc's tables.
bool exclusion_is_table_block(const struct caller *caller);
