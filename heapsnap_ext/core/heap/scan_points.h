// What the layers below holders/ know of the scans for holders. holders/scans.c defines it. The caller is in the core.
#pragma once

#include "base/system.h"

// After a batch of events. If a scan is due, the thread's next hook runs it: this one may be in the middle of a
// realloc, when the program still points to the old block.
void scans_notice_heap(void);
// Before the interpreter clears its modules, and the session stops.
void scan_at_end_of_python(void);
