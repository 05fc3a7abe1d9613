// See events.h.
#include "heap/events.h"

#include <string.h>

#include "base/memory.h"
#include "heap/scan_points.h"
#include "heap/unseen.h"
#include "state/definitions.h"
#include "state/journal.h"
#include "state/questions.h"
#include "state/store.h"

enum { BATCH_EVENTS = 256, SPARE_EVENTS = 8, LEAST_FLUSH_BYTES = 16 << 10, PEAK_SHARE = 256, PROMPT_BATCHES = 32 };
enum { NS_PER_MS = 1000000, HOLD_POLL_NS = 50000 };
// Reading the RSS takes some microseconds.
enum { RSS_INTERVAL_NS = 5 * NS_PER_MS, URGENT_RSS_INTERVAL_NS = 250000, URGENT_BYTES = 1 << 20 };

PER_SESSION _Alignas(64) struct thread *solo_thread;
static PER_SESSION _Alignas(64) uint64_t stamp_counter;

// All under `ledger_lock`, which is taken before the memory lock.
static PER_SESSION _Alignas(64) struct lock ledger_lock;
static PER_SESSION struct hs_ring **rings;
static PER_SESSION struct ring_cursor *cursors;
static PER_SESSION size_t ring_capacity;
static PER_SESSION int64_t rss_read_ns, next_ms_ns; // any thread reads the second

static uint64_t read_stamp(void) {
    if (ARCH_HAS_CYCLES && session.config.cycles_are_synchronised)
        return arch_cycles();
    return __atomic_add_fetch(&stamp_counter, 1, __ATOMIC_SEQ_CST);
}

uint64_t events_new_stamp(void) {
    uint64_t stamp = read_stamp();
    if (UNLIKELY(LOAD(solo_thread)))
        STORE(solo_thread, NULL);
    return stamp;
}

bool events_add_ring(struct thread *thread) {
    if (!lock_take(&ledger_lock))
        return false;
    size_t count = store.header->ring_count;
    if (count == ring_capacity) {
        size_t capacity = 4 * count + 4;
        struct hs_ring **more = memory_take(capacity * (sizeof *rings + sizeof *cursors));
        if (more) {
            rings = count ? memcpy(more, rings, count * sizeof *rings) : more;
            cursors = (struct ring_cursor *)(rings + capacity);
            ring_capacity = capacity;
        }
    }
    if (count < ring_capacity && (thread->ring = rings[count] = store_add_ring()))
        PUBLISH(store.header->ring_count, count + 1);
    lock_release(&ledger_lock);
    thread->flush_head = BATCH_EVENTS;
    return thread->ring;
}

static bool make_room(size_t event_count) {
    const struct hs_ledger *ledger = &store.header->ledger;
    size_t snapshot_count = ledger->snapshot_count + ledger->periodic_limit + 2;
    return store_reserve(HS_COUNTERS, ACQUIRE(store.header->stack_count) * sizeof(struct hs_counter)) &&
           store_reserve(HS_HISTORY, (ledger->history_count + event_count) * sizeof(struct hs_history_entry)) &&
           store_reserve(HS_CHURN, (ledger->churn_count + event_count) * sizeof(struct hs_churn)) &&
           store_reserve(HS_SNAPSHOTS, snapshot_count * sizeof(struct hs_snapshot));
}

static struct ledger_view current_view(void) {
    return (struct ledger_view){&store.header->ledger, store.regions[HS_COUNTERS].data, store.regions[HS_HISTORY].data,
                                store.regions[HS_SNAPSHOTS].data, store.regions[HS_CHURN].data};
}

static struct hs_readings take_readings(int64_t now_ns, bool is_urgent) {
    struct hs_readings readings = store.header->ledger.readings;
    readings.clock_ns = now_ns, readings.mapped_bytes = LOAD(store.header->mapped_bytes);
    if (now_ns - rss_read_ns >= (is_urgent ? URGENT_RSS_INTERVAL_NS : RSS_INTERVAL_NS)) {
        rss_read_ns = now_ns;
        readings.rss_bytes = current_rss_bytes();
    }
    readings.unseen_bytes = unseen_bytes_at(readings.rss_bytes);
    return readings;
}

struct request {
    bool must_wait, is_urgent, resets_peak;
    uint32_t label;
    ledger_reader *read;
    void *argument;
};

static bool apply_batch(struct thread *thread, int64_t now_ns, struct request request) {
    struct hs_header *header = store.header;
    if (LOAD(solo_thread))
        STORE(solo_thread, NULL);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    uint64_t last_stamp = read_stamp();
    arch_finish_stamp();
    size_t event_count, count = ledger_open_cursors(rings, header->ring_count, cursors, &event_count);
    uint32_t stack_count = ACQUIRE(header->stack_count);
    if (!make_room(event_count))
        return false;
    struct ledger_view view = current_view();
    bool is_alone = thread && count == 1 && cursors[0].ring == thread->ring;
    struct hs_readings readings = take_readings(now_ns, request.is_urgent);

    __atomic_add_fetch(&header->batch_sequence, 1, __ATOMIC_SEQ_CST);
    journal_note_batch(cursors, count, event_count, now_ns);
    // In wall time the waiting events are all from an earlier millisecond. Otherwise the last is from just now.
    if (!view.ledger->by_wall_time)
        ledger_set_readings(&view, readings);
    ledger_apply(&view, cursors, count, last_stamp);
    if (view.ledger->by_wall_time) {
        ledger_set_readings(&view, readings);
        STORE(next_ms_ns, view.ledger->start_ns + (view.ledger->totals.time + 1) * NS_PER_MS);
    }
    if (request.label)
        ledger_take_named_snapshot(&view, request.label);
    if (request.resets_peak)
        ledger_reset_peak(view.ledger);
    PUBLISH(header->batch_sequence, header->batch_sequence + 1);
    if (request.read)
        request.read(&view, stack_count, request.argument);

    // The first events are applied one by one, so that a program with few of them has the right time for each.
    if (thread && header->batch_sequence > 2 * PROMPT_BATCHES)
        thread->flush_bytes = LEAST_FLUSH_BYTES + view.ledger->peak_total_bytes / PEAK_SHARE;
    if (is_alone) {
        __atomic_store_n(&solo_thread, thread, __ATOMIC_SEQ_CST);
        thread->last_stamp = read_stamp();
    }
    return true;
}

static bool run_batch(struct thread *thread, struct request request) {
    if (request.must_wait ? !lock_take(&ledger_lock) : !lock_try(&ledger_lock))
        return false;
    int64_t now_ns;
    while ((now_ns = clock_ns()) < LOAD(store.header->hold_until_ns) && request.must_wait)
        sleep_ns(HOLD_POLL_NS);
    questions_check_supervisor(now_ns);
    bool is_applied = (request.must_wait || now_ns >= LOAD(store.header->hold_until_ns)) && !session_stop_reason() &&
                      apply_batch(thread, now_ns, request);
    lock_release(&ledger_lock);
    return is_applied;
}

// The ledger is made to survive a death between any two stores, and this is no worse.
void events_mend(void) {
    if (!lock_is_mine(&ledger_lock))
        return;
    struct hs_header *header = store.header;
    if (header->batch_sequence % 2) {
        struct ledger_view view = current_view();
        ledger_recover(&view, rings, header->ring_count);
        PUBLISH(header->batch_sequence, header->batch_sequence + 1);
    }
    lock_release(&ledger_lock);
}

static uint64_t waiting_events(const struct thread *thread) { return thread->head - ACQUIRE(thread->ring->tail); }

void events_flush(struct thread *thread) {
    int64_t moved_bytes = __builtin_llabs(thread->net_bytes);
    thread->net_bytes = 0;
    // Another thread's batch may have done the work.
    if (moved_bytes > thread->flush_bytes || waiting_events(thread) >= BATCH_EVENTS)
        run_batch(thread, (struct request){.is_urgent = moved_bytes >= URGENT_BYTES});
    while (waiting_events(thread) >= HS_RING_EVENTS - 2 * SPARE_EVENTS && !session_stop_reason())
        run_batch(thread, (struct request){.must_wait = true});
    scans_notice_heap();
    uint64_t tail = thread->head - waiting_events(thread), last_head = tail + HS_RING_EVENTS - SPARE_EVENTS;
    thread->flush_head = tail + BATCH_EVENTS > thread->head ? tail + BATCH_EVENTS : thread->head + BATCH_EVENTS / 4;
    thread->flush_head = thread->flush_head < last_head ? thread->flush_head : last_head;
}

bool events_catch_up(struct thread *thread) {
    if (session.config.by_wall_time && clock_ns() >= LOAD(next_ms_ns))
        run_batch(thread, (struct request){.must_wait = true});
    return !session_stop_reason();
}

bool events_apply_all(void) { return run_batch(NULL, (struct request){.must_wait = true, .is_urgent = true}); }

bool events_read_ledger(const char *label, size_t label_bytes, ledger_reader *read, void *argument) {
    struct request request = {.must_wait = true, .is_urgent = true, .read = read, .argument = argument};
    return (!label || (request.label = define_label(label, label_bytes))) && run_batch(NULL, request);
}

bool events_take_named_snapshot(const char *label, size_t size_bytes) {
    return events_read_ledger(label, size_bytes, NULL, NULL);
}

bool events_reset_peak(void) { return run_batch(NULL, (struct request){.must_wait = true, .resets_peak = true}); }
