// When the program runs into a limit on its memory that it would not meet alone, the recording makes way for it.
//
// The session stops, and the core's tables are unmapped. The profile so far stays in the state file.
#pragma once

#include "base/system.h"

// For a hook whose call has just failed to get so many bytes. True if it is worth trying once more.
bool gives_up_tables_for(size_t size_bytes);
// The same for a call that needs the whole address space to be no larger than the limit.
bool gives_up_tables_to_fit(uint64_t limit_bytes);
