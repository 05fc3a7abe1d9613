// While a reader copies a large ledger, the journal lists the stacks whose counters change. The reader copies those
// again, so it needs to hold the batches back only for the last few.
#pragma once

#include "state/ledger.h"

// Before a batch applies the events of these cursors. Under the ledger's lock, with the batch's sequence odd.
void journal_note_batch(const struct ring_cursor *cursors, size_t count, size_t event_count, int64_t now_ns);
