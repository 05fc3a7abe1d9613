// Which functions the in-process tracer stands in front of.
#pragma once

#include <stdbool.h>

// Finds the originals, once. All three may allocate.
void redirections_prepare(void);
bool redirections_apply(void);
void redirections_undo(void);
// Whether the process also has the core that `heapsnap run` preloads.
bool redirections_reach_other_core(void);
