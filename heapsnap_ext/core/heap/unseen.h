// Measures how much of the program's own mappings is resident.
//
// The supervisor does that too, but a process may unmap its memory, or end, before the supervisor gets to it.
// The caller is in the core.
#pragma once

#include "base/loader.h"
#include "state/layout.h"

// Needs the mappings' lock.
int64_t resident_bytes_in(struct span span);

// It takes the mappings' lock.
void unseen_measure(void);
// For the ledger's readings. It measures first if the RSS has changed much and the mappings' lock is free.
int64_t unseen_bytes_at(int64_t rss_bytes);

// These need the mappings' lock. The first two measure only if that has taken little of the time so far.
void unseen_measure_after_mapping(void);
void unseen_measure_before_release(const struct hs_site *site);
void unseen_lose_pages(struct hs_site *site, int64_t size_bytes);
// For a site that turns out to be an allocator's.
void unseen_forget(struct hs_site *site);
