// --tracer=tracemalloc: makes the ledger show tracemalloc's traces, as events for what changed since the last reading.
//
// The caller is not in the core.
#pragma once

#include "base/system.h"

// With the GIL, and in one thread at a time. `traces` is what `_tracemalloc._get_traces` gave, or NULL for none.
void traces_show(void *traces);
uint64_t traces_shown_bytes(void);

// A large block leaves the ledger as soon as it is freed. Otherwise it would add to a native peak that comes later.
enum { LARGE_BYTES = 64 << 10 };
void traces_add_large(uintptr_t address, uint64_t size_bytes);
void traces_drop_large(uintptr_t address);
// In a forked child.
void traces_forget_large(void);
