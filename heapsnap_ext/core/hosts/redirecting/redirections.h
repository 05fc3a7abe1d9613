// Which functions the in-process tracer stands in front of.
#pragma once

#include <stdbool.h>

// Finds the originals, once. All three may allocate.
void redirections_prepare(void);
bool redirections_apply(void);
void redirections_undo(void);
// Whether the process also has the core that `heapsnap run` preloads.
bool redirections_reach_other_core(void);
// For the allocators that are built into the loaded modules; later ones are noticed as they come. Outside the core.
void redirections_patch_allocators(void);
