// Takes snapshots and thins them out; see timeline.h.
#include "state/timeline.h"

enum { NS_PER_MS = 1000000 };
enum { FIXED_SNAPSHOTS = 3 }; // the start, the peak and the end
// 96 MiB. A program that keeps changing millions of stacks gets fewer snapshots instead of more entries.
enum { MOST_HISTORY_ENTRIES = 1 << 22, FEWEST_PERIODIC_SNAPSHOTS = 4 };
enum { SHORTEST_PACE_BITS = 26, PACES_PER_RUN_BITS = 4 }; // 67 ms, and 16 to 32 of them in a run

void ledger_init(struct hs_ledger *ledger, const struct hs_config *config, int64_t start_ns) {
    ledger->by_wall_time = config->by_wall_time;
    ledger->periodic_limit = config->max_snapshots - FIXED_SNAPSHOTS;
    ledger->interval = ledger->next_snapshot_time = 1;
    ledger->start_ns = ledger->readings.clock_ns = ledger->peak.readings.clock_ns = start_ns;
}

// Moves within an array leave a duplicate or a marked gap behind, and the collector skips both.
static void move_entry(struct hs_history_entry *to, const struct hs_history_entry *from) {
    if (to == from)
        return;
    to->stack = 0;
    IN_ORDER();
    to->segment = from->segment;
    to->opening = from->opening;
    IN_ORDER();
    to->stack = from->stack;
    IN_ORDER();
}

static void move_snapshot(struct hs_snapshot *to, const struct hs_snapshot *from) {
    if (to == from)
        return;
    to->segment = 0;
    IN_ORDER();
    to->label = from->label;
    to->totals = from->totals;
    to->readings = from->readings;
    IN_ORDER();
    to->segment = from->segment;
    IN_ORDER();
}

// Most stacks free what they allocate within a segment. Forgetting them keeps the history small.
static void drop_unchanged_entries(const struct ledger_view *view) {
    struct hs_ledger *ledger = view->ledger;
    uint64_t kept = ledger->segment_start;
    for (uint64_t index = kept; index < ledger->history_count; index++) {
        struct hs_history_entry *entry = &view->history[index];
        struct hs_counter *counter = &view->counters[entry->stack];
        if (entry->opening.size_bytes != counter->live.size_bytes || entry->opening.blocks != counter->live.blocks)
            move_entry(&view->history[kept++], entry);
    }
    ledger->history_count = ledger->segment_start = kept;
}

static void take_snapshot(const struct ledger_view *view, struct hs_snapshot snapshot) {
    struct hs_ledger *ledger = view->ledger;
    // The new segment begins first: no counter may claim an entry that is about to be dropped.
    snapshot.segment = ++ledger->segment;
    IN_ORDER();
    drop_unchanged_entries(view);
    view->snapshots[ledger->snapshot_count] = snapshot;
    IN_ORDER();
    ledger->snapshot_count++;
}

// Keeps each stack's first entry after each snapshot that is left.
static void merge_segments(const struct ledger_view *view) {
    struct hs_ledger *ledger = view->ledger;
    uint64_t kept = 0, open_segment_start = 0;
    uint32_t passed = 0, segment = 0;
    for (uint64_t index = 0; index < ledger->history_count; index++) {
        struct hs_history_entry *entry = &view->history[index];
        // A merge that was interrupted leaves a gap, and then old entries that it had moved or dropped already.
        if (!entry->stack || entry->segment < segment)
            continue;
        segment = entry->segment;
        for (; passed < ledger->snapshot_count && view->snapshots[passed].segment <= entry->segment; passed++)
            ledger->thinning_mark++;
        struct hs_counter *counter = &view->counters[entry->stack];
        if (passed && counter->mark != ledger->thinning_mark) {
            counter->mark = ledger->thinning_mark;
            move_entry(&view->history[kept++], entry);
        }
        if (index < ledger->segment_start)
            open_segment_start = kept;
    }
    ledger->segment_start = open_segment_start;
    IN_ORDER();
    ledger->history_count = kept;
}

// Keeps the first snapshot of each interval, and those that have a label.
static void thin_snapshots(const struct ledger_view *view) {
    struct hs_ledger *ledger = view->ledger;
    uint32_t kept = 0;
    int64_t last_slot = 0;
    for (uint32_t index = 0; index < ledger->snapshot_count; index++) {
        struct hs_snapshot *snapshot = &view->snapshots[index];
        int64_t slot = snapshot->totals.time / ledger->interval;
        if (!snapshot->segment || (!snapshot->label && slot <= last_slot))
            continue;
        if (!snapshot->label)
            last_slot = slot;
        move_snapshot(&view->snapshots[kept++], snapshot);
    }
    ledger->snapshot_count = kept;
    ledger->next_snapshot_time = (last_slot + 1) * ledger->interval;
    IN_ORDER();
    merge_segments(view);
}

// Doubles the interval until `time` is within the limit.
static void widen_interval(const struct ledger_view *view, int64_t time) {
    struct hs_ledger *ledger = view->ledger;
    if (time / ledger->interval <= ledger->periodic_limit)
        return;
    while (time / ledger->interval > ledger->periodic_limit)
        ledger->interval *= 2;
    thin_snapshots(view);
}

// Drops every second snapshot that the program did not ask for, and halves the number of those to come.
static void shorten_history(const struct ledger_view *view) {
    struct hs_ledger *ledger = view->ledger;
    uint32_t droppable_count = 0;
    for (uint32_t index = ledger->snapshot_count; index--;) {
        struct hs_snapshot *snapshot = &view->snapshots[index];
        if ((!snapshot->label || snapshot->label == LEDGER_PACED_LABEL) && droppable_count++ % 2)
            snapshot->segment = 0;
    }
    if (droppable_count < 2)
        return;
    if (ledger->periodic_limit >= 2 * FEWEST_PERIODIC_SNAPSHOTS)
        ledger->periodic_limit /= 2;
    thin_snapshots(view);
}

// A pace is a stretch of wall time that doubles as the run goes on. This is the logarithm of its nanoseconds.
static int pace_bits(int64_t elapsed_ns) {
    int bits = 63 - __builtin_clzll(elapsed_ns | 1) - PACES_PER_RUN_BITS;
    return bits > SHORTEST_PACE_BITS ? bits : SHORTEST_PACE_BITS;
}

// Byte time gives no snapshots to a slow leak beside a burst of churn. So the last batch of each pace gets one too.
static void take_paced_snapshot(const struct ledger_view *view, int64_t now_ns) {
    struct hs_ledger *ledger = view->ledger;
    int64_t before_ns = ledger->readings.clock_ns - ledger->start_ns, elapsed_ns = now_ns - ledger->start_ns;
    int bits = pace_bits(elapsed_ns);
    if (before_ns >> bits >= elapsed_ns >> bits)
        return;
    ledger_take_named_snapshot(view, LEDGER_PACED_LABEL);
    if (bits == pace_bits(before_ns))
        return;
    int64_t later_pace = -1;
    for (uint32_t index = ledger->snapshot_count; index--;) {
        struct hs_snapshot *snapshot = &view->snapshots[index];
        if (snapshot->label != LEDGER_PACED_LABEL)
            continue;
        int64_t pace = (snapshot->readings.clock_ns - ledger->start_ns) >> bits;
        if (pace == later_pace)
            snapshot->segment = 0;
        later_pace = pace;
    }
    thin_snapshots(view);
}

void timeline_take_due_snapshot(struct ledger_view own_view) {
    const struct ledger_view *view = &own_view;
    struct hs_ledger *ledger = view->ledger;
    widen_interval(view, ledger->totals.time);
    if (ledger->totals.time < ledger->next_snapshot_time)
        return;
    ledger->next_snapshot_time = (ledger->totals.time / ledger->interval + 1) * ledger->interval;
    take_snapshot(view, (struct hs_snapshot){.totals = ledger->totals, .readings = ledger->readings});
}

// The heap stood still since the last event, so each boundary that was passed gets it as it is.
static void take_wall_time_snapshots(const struct ledger_view *view, int64_t time) {
    struct hs_ledger *ledger = view->ledger;
    widen_interval(view, time);
    while (ledger->next_snapshot_time <= time) {
        struct hs_snapshot snapshot = {.totals = ledger->totals, .readings = ledger->readings};
        snapshot.totals.time = ledger->next_snapshot_time;
        snapshot.readings.clock_ns = ledger->start_ns + snapshot.totals.time * NS_PER_MS;
        ledger->next_snapshot_time += ledger->interval;
        take_snapshot(view, snapshot);
    }
    ledger->totals.time = time;
}

void ledger_set_readings(const struct ledger_view *view, struct hs_readings readings) {
    struct hs_ledger *ledger = view->ledger;
    if (ledger->segment_start > MOST_HISTORY_ENTRIES)
        shorten_history(view);
    if (!ledger->by_wall_time)
        take_paced_snapshot(view, readings.clock_ns);
    ledger->readings = readings;
    // Pages are touched after they are allocated, so the peak's RSS may rise for as long as the peak lasts.
    bool is_at_peak = ledger->peak_total_bytes - total_of(&ledger->totals) <= ledger->peak_total_bytes / 256;
    if (is_at_peak && readings.rss_bytes > ledger->peak.readings.rss_bytes)
        ledger->peak.readings.rss_bytes = readings.rss_bytes;
    if (is_at_peak && readings.unseen_bytes > ledger->peak.readings.unseen_bytes)
        ledger->peak.readings.unseen_bytes = readings.unseen_bytes;
    if (ledger->by_wall_time)
        take_wall_time_snapshots(view, (readings.clock_ns - ledger->start_ns) / NS_PER_MS);
}

void ledger_take_named_snapshot(const struct ledger_view *view, uint32_t label) {
    struct hs_ledger *ledger = view->ledger;
    take_snapshot(view, (struct hs_snapshot){.label = label, .totals = ledger->totals, .readings = ledger->readings});
}

void timeline_recover(const struct ledger_view *view) {
    struct hs_ledger *ledger = view->ledger;
    uint64_t kept = 0;
    for (uint32_t next = 0, last_segment = 0; next < ledger->snapshot_count; next++) {
        if (view->snapshots[next].segment > last_segment) {
            last_segment = view->snapshots[next].segment;
            view->snapshots[kept++] = view->snapshots[next];
        }
    }
    ledger->snapshot_count = kept;
    // A fresh segment makes every counter save its amount again, whichever entries were lost.
    ledger->segment++;
    ledger->segment_start = ledger->history_count;
    ledger->thinning_mark++;
    merge_segments(view);
}
