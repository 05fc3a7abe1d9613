// --tracer=tracemalloc: keeps the blocks that tracemalloc sees away from the hooks for malloc, so that each counts once.
#pragma once

// Before tracemalloc starts, so that its own tables are left out too.
void bypass_allocators(void);
// For what extensions such as numpy take from malloc and then report to tracemalloc. It may allocate.
void bypass_tracked_blocks(void);
