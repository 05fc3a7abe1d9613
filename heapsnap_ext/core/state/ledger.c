// Applies events to the counters and the peak; see ledger.h.
#include "state/ledger.h"

#include "state/timeline.h"

enum { RING_INDEX_BITS = 20, PREFETCH_DISTANCE = 8, CACHED_COUNTERS = 2048 };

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
        timeline_take_due_snapshot(*view);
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
    timeline_recover(view);
}
