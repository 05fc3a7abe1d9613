// Decides when to scan, makes the frozen copy that does it, and logs the copy's result.
//
// Nothing here changes errno, calls malloc or sends the program a signal.
#pragma once

#include "heap/scan_points.h"
#include "state/layout.h"

// For the start of a session. `misses_blocks` says that the process had a heap before it.
void scans_start(bool misses_blocks);

// Whether `enter_core` turned the thread aside only for a scan, which has then been seen to.
bool scans_resume_hook(void);

// Waits until the result is in the log. The caller is in the core.
void scan_now(void);

// Scans if the process exits, and sees that no child of ours outlasts any ending. The caller is outside the core.
void scans_before_ending(enum hs_ending ending);
