// Turns events into counters, the peak and the timeline.
//
// It makes no calls outside itself, so the collector runs the same code on its copy of a state file.
// The process may die between any two stores: `ledger_recover` makes what is left consistent.
#pragma once

#include <stddef.h>

#include "state/layout.h"

// Marks a snapshot that was taken by the clock on a timeline of bytes. The collector keeps those that fill a gap.
#define LEDGER_PACED_LABEL UINT32_MAX

// The caller provides room: a counter for every stack, a history entry and an hs_churn for every event to be applied,
// and `periodic_limit` more snapshots.
struct ledger_view {
    struct hs_ledger *ledger;
    struct hs_counter *counters;
    struct hs_history_entry *history;
    struct hs_snapshot *snapshots;
    struct hs_churn *churn;
};

struct ring_cursor {
    struct hs_ring *ring;
    uint64_t index, head, stamp;
};

void ledger_init(struct hs_ledger *ledger, const struct hs_config *config, int64_t start_ns);

// Fills a cursor for each ring that has events, and returns how many do.
size_t ledger_open_cursors(struct hs_ring *const *rings, size_t ring_count, struct ring_cursor *cursors,
                           size_t *event_count);

// Applies the events stamped up to `last_stamp`, in order of stamps.
void ledger_apply(const struct ledger_view *view, struct ring_cursor *cursors, size_t count, uint64_t last_stamp);

void ledger_set_readings(const struct ledger_view *view, struct hs_readings readings);
void ledger_take_named_snapshot(const struct ledger_view *view, uint32_t label);
void ledger_reset_peak(struct hs_ledger *ledger);
void ledger_recover(const struct ledger_view *view, struct hs_ring *const *rings, size_t ring_count);
