// The core's private memory. It never comes from the program's allocator, and it lasts as long as the session.
#pragma once

#include "base/system.h"

// Zeroed pages, or NULL.
void *memory_map(size_t size_bytes);
// Zeroed and aligned to 64 bytes, or NULL. Small pieces share pages.
void *memory_take(size_t size_bytes);
// Lets a later `memory_take` of the same size have the piece.
void memory_give_back(void *piece, size_t size_bytes);
// The address space that it takes. The caller is in the core, or holds the start lock.
size_t memory_mapped_bytes(void);
// The same, for any amount of each mapping.
size_t memory_sum(size_t (*amount_of)(void *start, size_t size_bytes));
// See heap/interruption.h.
void memory_mend(void);
// No other thread may be using the session.
void memory_release_all(void);
