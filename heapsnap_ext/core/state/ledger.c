// See ledger.h.
#include "state/ledger.h"

#define INLINE static inline __attribute__((always_inline))
// Death interrupts a thread as a signal does, so only the compiler can reorder what the collector finds.
#define IN_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

enum { NS_PER_MS = 1000000, RING_INDEX_BITS = 20, PREFETCH_DISTANCE = 8, CACHED_COUNTERS = 2048 };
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

INLINE int64_t total_of(const struct hs_totals *totals) {
    return totals->heap_bytes + totals->extra_bytes + totals->stack_bytes;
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

__attribute__((noinline)) static void take_byte_time_snapshot(struct ledger_view own_view) {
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
    int64_t below_peak_bytes = ledger->peak_total_bytes - total_of(&ledger->totals);
    if (below_peak_bytes <= ledger->peak_total_bytes / 256 && readings.rss_bytes > ledger->peak.readings.rss_bytes)
        ledger->peak.readings.rss_bytes = readings.rss_bytes;
    if (below_peak_bytes <= ledger->peak_total_bytes / 256 && readings.unseen_bytes > ledger->peak.readings.unseen_bytes)
        ledger->peak.readings.unseen_bytes = readings.unseen_bytes;
    if (ledger->by_wall_time)
        take_wall_time_snapshots(view, (readings.clock_ns - ledger->start_ns) / NS_PER_MS);
}

void ledger_take_named_snapshot(const struct ledger_view *view, uint32_t label) {
    struct hs_ledger *ledger = view->ledger;
    take_snapshot(view, (struct hs_snapshot){.label = label, .totals = ledger->totals, .readings = ledger->readings});
}

// Word by word: a wide load of words that were just stored one at a time stalls.
INLINE void copy_amount(struct hs_amount *to, const struct hs_amount *from) {
    to->size_bytes = from->size_bytes;
    IN_ORDER();
    to->blocks = from->blocks;
}

INLINE void add_amount(struct hs_amount *sum, int64_t size_bytes, int64_t blocks) {
    sum->size_bytes += size_bytes;
    IN_ORDER();
    sum->blocks += blocks;
}

INLINE void copy_totals(struct hs_totals *to, const struct hs_totals *from) {
    to->time = from->time;
    IN_ORDER();
    to->heap_bytes = from->heap_bytes;
    IN_ORDER();
    to->extra_bytes = from->extra_bytes;
    IN_ORDER();
    to->stack_bytes = from->stack_bytes;
}

INLINE void mark_peak(struct hs_ledger *ledger, const struct hs_totals *totals) {
    ledger->peak_epoch++;
    ledger->peak.segment = ledger->segment;
    copy_totals(&ledger->peak.totals, totals);
    ledger->peak.readings = ledger->readings;
    IN_ORDER();
    ledger->peak_total_bytes = total_of(totals);
}

void ledger_reset_peak(struct hs_ledger *ledger) { mark_peak(ledger, &ledger->totals); }

// Repeating this is harmless: it saves amounts that have not changed yet.
INLINE void preserve_past(const struct ledger_view *view, struct hs_counter *counter, uint32_t stack) {
    struct hs_ledger *ledger = view->ledger;
    if (counter->peak_epoch != ledger->peak_epoch) {
        copy_amount(&counter->at_peak, &counter->live);
        IN_ORDER();
        counter->peak_epoch = ledger->peak_epoch;
    }
    if (__builtin_expect(counter->segment != ledger->segment, 0)) {
        view->history[ledger->history_count] = (struct hs_history_entry){stack, ledger->segment, counter->live};
        IN_ORDER();
        ledger->history_count++;
        IN_ORDER();
        counter->segment = ledger->segment;
    }
}

INLINE struct hs_churn *churn_of(const struct ledger_view *view, struct hs_counter *counter) {
    if (__builtin_expect(!counter->churn, 0)) {
        uint32_t number = ++view->ledger->churn_count;
        IN_ORDER();
        counter->churn = number;
    }
    return &view->churn[counter->churn - 1];
}

// The blocks' lifetimes add up to the area under the number of those that are live, so no block's birth is kept.
static void change_timed_blocks(struct hs_churn *churn, int64_t clock_ns, int64_t blocks) {
    double lived_ns = (double)churn->live_timed_blocks * (clock_ns - churn->clock_ns);
    churn->clock_ns = clock_ns;
    IN_ORDER();
    churn->live_timed_blocks += blocks;
    churn->timed_blocks += blocks > 0 ? blocks : 0;
    churn->lived_ns += lived_ns;
}

// An hs_churn has no undo record. It changes once the event is committed, so a death can cost it that one event.
static void apply_churn_event(const struct ledger_view *view, struct hs_ring *ring, uint64_t tail) {
    struct hs_event event = ring->events[tail % HS_RING_EVENTS];
    __atomic_store_n(&ring->tail, tail + 1, __ATOMIC_RELEASE);
    IN_ORDER();
    struct hs_churn *churn = churn_of(view, &view->counters[event.stack]);
    if (event.kind == HS_EVENT_TIMED)
        return change_timed_blocks(churn, event.size_bytes, event.blocks);
    add_amount(&churn->regrown, event.size_bytes, 1);
}

// Never 0, which is the position before any event.
INLINE uint64_t position_of(uint64_t ring_index, uint64_t tail) {
    return (tail + 1) << RING_INDEX_BITS | ring_index;
}

// Advancing the ring's tail commits an event. Until then the undo record can take it back.
INLINE void write_undo(struct hs_ledger *ledger, uint64_t position, const struct hs_totals *totals,
                       const struct hs_counter *counter, uint32_t stack) {
    copy_totals(&ledger->undo.totals, totals);
    copy_amount(&ledger->undo.live, &counter->live);
    copy_amount(&ledger->undo.allocated, &counter->allocated);
    ledger->undo.stack = stack;
    IN_ORDER();
    ledger->undo.position = position;
    IN_ORDER();
}

// Applies an allocation and the free that follows it as one, unless a peak or a snapshot falls on either.
INLINE bool apply_temporary_block(const struct ledger_view *view, const struct ring_cursor *cursor, uint64_t tail,
                                  struct hs_totals *totals, uint64_t last_stamp) {
    struct hs_ledger *ledger = view->ledger;
    const struct hs_event *event = &cursor->ring->events[tail % HS_RING_EVENTS];
    const struct hs_event *next = &cursor->ring->events[(tail + 1) % HS_RING_EVENTS];
    if (tail + 1 == cursor->head || next->kind != HS_EVENT_TEMPORARY)
        return false;
    int64_t size_bytes = event->size_bytes, change_bytes = size_bytes + event->extra_bytes, blocks = event->blocks;
    if (next->stamp > last_stamp || next->stack != event->stack || next->size_bytes != -size_bytes ||
        next->blocks != -blocks || blocks <= 0 || total_of(totals) + change_bytes > ledger->peak_total_bytes ||
        totals->time + 2 * change_bytes >= ledger->next_snapshot_time)
        return false;
    struct hs_counter *counter = &view->counters[event->stack];
    write_undo(ledger, position_of(cursor->index, tail), totals, counter, event->stack);
    add_amount(&counter->allocated, size_bytes, blocks);
    ledger->totals.time = totals->time += 2 * change_bytes;
    __atomic_store_n(&cursor->ring->tail, tail + 2, __ATOMIC_RELEASE);
    IN_ORDER();
    add_amount(&churn_of(view, counter)->temporary, size_bytes, blocks);
    return true;
}

// `totals` mirrors the ledger's, in registers.
INLINE void apply_event(const struct ledger_view *view, const struct ring_cursor *cursor, uint64_t tail,
                        struct hs_totals *totals, uint32_t kind, int64_t old_block_bytes, bool by_wall_time) {
    struct hs_ledger *ledger = view->ledger;
    const struct hs_event *event = &cursor->ring->events[tail % HS_RING_EVENTS];
    int64_t size_bytes = event->size_bytes, extra_bytes = event->extra_bytes, blocks = event->blocks;
    uint32_t stack = event->stack;
    bool is_temporary = event->kind & HS_EVENT_TEMPORARY;
    struct hs_counter *counter = &view->counters[stack];
    preserve_past(view, counter, stack);

    write_undo(ledger, position_of(cursor->index, tail), totals, counter, stack);

    int64_t change_bytes = size_bytes + extra_bytes, gained = -(int64_t)(blocks > 0);
    if (__builtin_expect(kind == HS_EVENT_STACKS, 0)) {
        totals->stack_bytes += size_bytes;
    } else {
        add_amount(&counter->live, size_bytes, blocks);
        add_amount(&counter->allocated, size_bytes & gained, blocks & gained);
        totals->heap_bytes += size_bytes;
        totals->extra_bytes += extra_bytes;
    }
    if (!by_wall_time && kind != HS_EVENT_RESIZED)
        totals->time += __builtin_llabs(change_bytes + old_block_bytes);
    copy_totals(&ledger->totals, totals);
    __atomic_store_n(&cursor->ring->tail, tail + 1, __ATOMIC_RELEASE);
    IN_ORDER();

    if (is_temporary)
        add_amount(&churn_of(view, counter)->temporary, -size_bytes, -blocks);
    if (kind == HS_EVENT_RESIZED || old_block_bytes)
        ledger->resized_bytes = kind == HS_EVENT_RESIZED ? change_bytes : 0;
    if (total_of(totals) + (kind == HS_EVENT_FILLS_POOL) > ledger->peak_total_bytes)
        mark_peak(ledger, totals);
    if (__builtin_expect(totals->time >= ledger->next_snapshot_time, 0))
        take_byte_time_snapshot(*view);
}

size_t ledger_open_cursors(struct hs_ring *const *rings, size_t ring_count, struct ring_cursor *cursors,
                           size_t *event_count) {
    size_t count = 0;
    *event_count = 0;
    for (size_t index = 0; index < ring_count; index++) {
        struct hs_ring *ring = rings[index];
        uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
        if (head == ring->tail)
            continue;
        cursors[count++] = (struct ring_cursor){ring, index, head, ring->events[ring->tail % HS_RING_EVENTS].stamp};
        *event_count += head - ring->tail;
        // Another processor wrote them, and the merge would wait for each line in turn.
        for (uint64_t next = ring->tail; ring_count > 1 && next < head; next += 2)
            __builtin_prefetch(&ring->events[next % HS_RING_EVENTS]);
    }
    return count;
}

INLINE void copy_cursor(struct ring_cursor *to, const struct ring_cursor *from) {
    to->ring = from->ring, to->index = from->index, to->head = from->head, to->stamp = from->stamp;
}

// Puts the cursor at or below `place` in a heap of `count`, and returns the one that comes to stand there.
INLINE struct ring_cursor sift_down(struct ring_cursor *heap, size_t count, size_t place,
                                           struct ring_cursor cursor) {
    size_t top = place;
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1].stamp < heap[child].stamp;
        if (cursor.stamp <= heap[child].stamp)
            break;
        copy_cursor(&heap[place], &heap[child]);
    }
    copy_cursor(&heap[place], &cursor);
    copy_cursor(&cursor, &heap[top]);
    return cursor;
}

void ledger_apply(const struct ledger_view *shared_view, struct ring_cursor *heap, size_t count, uint64_t last_stamp) {
    const struct ledger_view view = *shared_view;
    struct hs_ledger *ledger = view.ledger;
    struct hs_totals totals = ledger->totals;
    bool has_many_stacks = ledger->history_count - ledger->segment_start > CACHED_COUNTERS;
    struct ring_cursor cursor = {0};
    for (size_t place = count; place--;)
        cursor = sift_down(heap, count, place, heap[place]);
    while (count && cursor.stamp <= last_stamp) {
        const struct hs_event *events = cursor.ring->events;
        uint64_t run_end = last_stamp, tail = cursor.ring->tail;
        for (size_t rival = 1; rival < 3 && rival < count; rival++)
            run_end = heap[rival].stamp < run_end ? heap[rival].stamp : run_end;
        // The halves of a realloc have one stamp, so they stay together.
        do {
            if (has_many_stacks && tail + PREFETCH_DISTANCE < cursor.head)
                __builtin_prefetch(&view.counters[events[(tail + PREFETCH_DISTANCE) % HS_RING_EVENTS].stack], 1);
            // The usual event gets a copy of the code without the others' branches.
            uint32_t kind = events[tail % HS_RING_EVENTS].kind & ~HS_EVENT_TEMPORARY;
            bool is_usual = !(kind | ledger->resized_bytes | ledger->by_wall_time);
            if (is_usual && apply_temporary_block(&view, &cursor, tail, &totals, run_end))
                tail += 2;
            else if (__builtin_expect(is_usual, 1))
                apply_event(&view, &cursor, tail++, &totals, HS_EVENT_BLOCK, 0, false);
            else if (kind >= HS_EVENT_REGROWN)
                apply_churn_event(shared_view, cursor.ring, tail++);
            else
                apply_event(&view, &cursor, tail++, &totals, kind, ledger->resized_bytes, ledger->by_wall_time);
        } while (tail != cursor.head && (cursor.stamp = events[tail % HS_RING_EVENTS].stamp) <= run_end);
        if (tail == cursor.head)
            copy_cursor(&cursor, &heap[--count]);
        cursor = sift_down(heap, count, 0, cursor);
    }
}

void ledger_recover(const struct ledger_view *view, struct hs_ring *const *rings, size_t ring_count) {
    struct hs_ledger *ledger = view->ledger;
    uint64_t index = ledger->undo.position & ((1 << RING_INDEX_BITS) - 1);
    if (ledger->undo.position && index < ring_count) {
        const struct hs_ring *ring = rings[index];
        if (ledger->undo.position == position_of(index, ring->tail)) {
            ledger->totals = ledger->undo.totals;
            view->counters[ledger->undo.stack].live = ledger->undo.live;
            view->counters[ledger->undo.stack].allocated = ledger->undo.allocated;
        } else if (ring->tail != ring->head) {
            const struct hs_event *last = &ring->events[(ring->tail - 1) % HS_RING_EVENTS];
            bool is_resized = (last->kind & ~HS_EVENT_TEMPORARY) == HS_EVENT_RESIZED;
            ledger->resized_bytes = is_resized ? last->size_bytes + last->extra_bytes : 0;
        } else {
            ledger->resized_bytes = 0;
        }
    }
    if (total_of(&ledger->totals) > ledger->peak_total_bytes)
        ledger_reset_peak(ledger);

    // Close the gaps and drop the duplicates that an interrupted move left.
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
