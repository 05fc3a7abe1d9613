// What the ledger's two halves share: ledger.c applies events, and timeline.c keeps the snapshots and their history.
#pragma once

#include "state/ledger.h"

#define INLINE static inline __attribute__((always_inline))
// Death interrupts a thread as a signal does, so only the compiler can reorder what the collector finds.
#define IN_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

INLINE int64_t total_of(const struct hs_totals *totals) {
    return totals->heap_bytes + totals->extra_bytes + totals->stack_bytes;
}

// Once byte time has reached `next_snapshot_time`. The view is a value, so that the caller's can stay in registers.
void timeline_take_due_snapshot(struct ledger_view view);
// Closes the gaps and drops the duplicates that an interrupted move left.
void timeline_recover(const struct ledger_view *view);
