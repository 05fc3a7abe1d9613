// Interrupts the ledger at each of its ordering points in turn, recovers, goes on, and checks that all adds up.
// It prints the number of points. With an argument, the timeline is in wall time.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static jmp_buf death;
static long points_left;
#define __atomic_signal_fence(order) (--points_left ? (void)0 : longjmp(death, 1))
#include "state/ledger.c"
#include "state/timeline.c"

enum { STACKS = 12, EVENTS = 400, BATCH_EVENTS = 16 };
static struct hs_ring ring, *const rings[] = {&ring};
static struct {
    struct hs_ledger ledger;
    struct hs_counter counters[STACKS];
    struct hs_history_entry history[4 * EVENTS];
    struct hs_snapshot snapshots[EVENTS];
    struct hs_churn churn[4 * STACKS];
} state;
static const struct ledger_view view = {&state.ledger, state.counters, state.history, state.snapshots, state.churn};

static void write_events(void) {
    struct hs_event live[EVENTS];
    for (int count = 0, live_count = 0; count < EVENTS; count++) {
        struct hs_event event = {.size_bytes = 1 + rand() % 99, .blocks = 1, .stack = 1 + rand() % (STACKS - 1)};
        if (live_count && rand() % 5 < 2) {
            int index = rand() % 2 ? live_count - 1 : rand() % live_count;
            event = (struct hs_event){.size_bytes = -live[index].size_bytes, .blocks = -1, .stack = live[index].stack};
            event.kind = live[index].stamp + 1 == (uint64_t)count ? HS_EVENT_TEMPORARY : HS_EVENT_BLOCK;
            live[index] = live[--live_count];
        }
        event.stamp = count;
        ring.events[count] = event;
        if (event.blocks > 0)
            live[live_count++] = event;
    }
    ring.head = EVENTS;
}

static void apply_the_rest(void) {
    while (ring.tail < EVENTS) {
        struct ring_cursor cursor;
        size_t event_count, count = ledger_open_cursors(rings, 1, &cursor, &event_count);
        int64_t batch = ring.tail / BATCH_EVENTS + 1;
        ledger_set_readings(&view, (struct hs_readings){.clock_ns = batch * 100000000});
        ledger_apply(&view, &cursor, count, batch * BATCH_EVENTS - 1);
    }
}

// As the collector reads it: from the end backwards.
static int64_t heap_bytes_at(uint32_t segment) {
    int64_t sizes[STACKS], sum = 0;
    for (int stack = 0; stack < STACKS; stack++)
        sizes[stack] = state.counters[stack].live.size_bytes;
    for (uint64_t index = state.ledger.history_count; index-- && state.history[index].segment >= segment;)
        sizes[state.history[index].stack] = state.history[index].opening.size_bytes;
    for (int stack = 0; stack < STACKS; stack++)
        sum += sizes[stack];
    return sum;
}

static bool adds_up(void) {
    int64_t peak_bytes = 0;
    for (const struct hs_counter *counter = state.counters; counter < state.counters + STACKS; counter++)
        peak_bytes += (counter->peak_epoch == state.ledger.peak_epoch ? counter->at_peak : counter->live).size_bytes;
    for (uint32_t index = 0; index < state.ledger.snapshot_count; index++)
        if (heap_bytes_at(state.snapshots[index].segment) != state.snapshots[index].totals.heap_bytes)
            return false;
    return peak_bytes == state.ledger.peak.totals.heap_bytes && heap_bytes_at(-1) == state.ledger.totals.heap_bytes;
}

int main(int argc, char **argv) {
    static struct hs_config config = {.max_snapshots = 10};
    static struct hs_ledger expected;
    static long point;
    config.by_wall_time = argc > 1;
    write_events();
    for (;; point++) {
        memset(&state, 0, sizeof state);
        ring.tail = 0;
        ledger_init(&state.ledger, &config, 0);
        points_left = point;
        if (!setjmp(death)) {
            apply_the_rest();
            if (point)
                return printf("%ld\n", point) < 0;
            expected = state.ledger;
        }
        ledger_recover(&view, rings, 1);
        bool was_consistent = adds_up();
        apply_the_rest();
        if (!was_consistent || !adds_up() || memcmp(&state.ledger.totals, &expected.totals, sizeof expected.totals) ||
            state.ledger.peak_total_bytes != expected.peak_total_bytes)
            return printf("wrong after point %ld\n", point), 1;
    }
}
