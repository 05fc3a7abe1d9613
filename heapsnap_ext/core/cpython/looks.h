// --tracer=tracemalloc: makes the ledger show tracemalloc's traces, as events for what changed since the last look.
//
// The caller is not in the core.
#pragma once

#include "../system.h"

// With the GIL, and in one thread at a time. `traces` is what `_tracemalloc._get_traces` gave, or NULL for none.
void looks_show(void *traces);
uint64_t looks_shown_bytes(void);

// A large block leaves the ledger as soon as it is freed. Otherwise it would add to a native peak that comes later.
enum { LARGE_BYTES = 64 << 10 };
void looks_add_large(uintptr_t address, uint64_t size_bytes);
void looks_drop_large(uintptr_t address);
// In a forked child.
void looks_forget_large(void);
