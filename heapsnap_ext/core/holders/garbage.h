// Finds the Python objects that only cycles keep, by their reference counts, as the collector does.
#pragma once

// Reserves them, so that no stale word can claim them. It looks only at objects that are still unclaimed.
void garbage_find(void);
// Queues them. This comes last, as garbage may point to what something else keeps too.
void garbage_claim(void);
