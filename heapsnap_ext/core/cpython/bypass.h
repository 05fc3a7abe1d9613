// --tracer=tracemalloc: keeps the blocks that tracemalloc sees away from the hooks for malloc, so that each counts once.
#pragma once

// The upper layer also leaves out tracemalloc's own tables. It goes when tracemalloc stops, and the lower one stays.
enum bypass_layer { BELOW_TRACEMALLOC, ABOVE_TRACEMALLOC };
void bypass_allocators(enum bypass_layer layer);
// For what extensions such as numpy take from malloc and then report to tracemalloc. It may allocate.
void bypass_tracked_blocks(void);
