// See tracing.h.
#include "hosts/embedded/tracing.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <unistd.h>

#include "cpython/free_lists.h"
#include "heap/events.h"
#include "heap/unseen.h"
#include "holders/scans.h"
#include "hosts/embedded/planner.h"
#include "hosts/redirecting/redirections.h"
#include "hosts/start.h"
#include "state/ledger.h"
#include "state/store.h"

static const struct hs_config *wanted_config; // only while a session starts, so that a forked child records nothing
static int state_file;
static __thread int pause_depth __attribute__((tls_model("initial-exec")));

int host_open_state(struct hs_config *config) {
    if (!wanted_config)
        return -1;
    *config = *wanted_config;
    return SYSCALL(fcntl, state_file, F_DUPFD_CLOEXEC, 0);
}

int tracing_new_file(void) { return SYSCALL(memfd_create, "heapsnap", MFD_CLOEXEC); }

static bool start_session(const struct hs_config *config, int file, enum tracing_scope scope) {
    wanted_config = config;
    state_file = file;
    session.counts_only = scope == TRACING_COUNTS_ONLY;
    session.only_tid = scope == TRACING_ONE_THREAD ? SYSCALL(gettid) : 0;
    session.pauses = 0;
    bool is_started = session_start();
    wanted_config = NULL;
    if (is_started)
        store.header->flags &= ~HS_FORKED;
    return is_started;
}

enum tracing_outcome tracing_start(const struct hs_config *config, int file, enum tracing_scope scope) {
    enum tracing_outcome outcome = TRACING_STARTED;
    STORE(this_thread.busy, BUSY);
    redirections_prepare();
    if (!start_session(config, file, scope))
        outcome = TRACING_NO_ROOM;
    else if (python.is_unknown || !python.this_thread_state)
        outcome = TRACING_UNKNOWN_PYTHON;
    else if (!redirections_apply())
        outcome = TRACING_NOT_PATCHED;
    leave_core();
    if (outcome != TRACING_STARTED) {
        tracing_stop(false);
        return outcome;
    }
    patch_allocators();
    free_lists_close_all_threads();
    python_install_hooks();
    return outcome;
}

void tracing_stop(bool is_forked) {
    STORE(this_thread.busy, BUSY);
    session_end();
    if (!is_forked)
        redirections_undo();
    leave_core();
    python_remove_hooks();
}

void tracing_count_only(void) {
    session.counts_only = true;
    session.only_tid = 0;
    session_pause(0);
}

// The hooks take the thread to be within an allocator, whose own blocks do not count.
void tracing_pause_thread(int step) { this_thread.inside = (pause_depth += step) > 0; }

static void add(struct hs_amount *sum, struct hs_amount more) {
    *sum = (struct hs_amount){sum->size_bytes + more.size_bytes, sum->blocks + more.blocks};
}

// A reader that holds batches back, as one outside does, could wait for the GIL of a thread that waits for it.
static bool copy_state(int file, uint32_t stack_count) {
    struct hs_header header = *store.header;
    header.stack_count = stack_count;
    header.ring_count = 0; // what waits there came later
    if (redirections_reach_other_core())
        header.flags &= ~HS_OPEN_FREE_LISTS; // they cannot be found because that one has closed them
    header.end_ns = header.ledger.readings.clock_ns;
    header.end_rss_bytes = header.ledger.readings.rss_bytes;
    const struct hs_ledger *ledger = &header.ledger;
    return store_copy_header(file, &header) &&
           store_copy_region(file, state_file, HS_COUNTERS, stack_count * sizeof(struct hs_counter)) &&
           store_copy_region(file, state_file, HS_HISTORY, ledger->history_count * sizeof(struct hs_history_entry)) &&
           store_copy_region(file, state_file, HS_SNAPSHOTS, ledger->snapshot_count * sizeof(struct hs_snapshot)) &&
           store_copy_region(file, state_file, HS_CHURN, ledger->churn_count * sizeof(struct hs_churn)) &&
           store_copy_region(file, state_file, HS_SITES, header.site_count * sizeof(struct hs_site));
}

struct reading {
    struct tracing_tally *tally;
    const struct tracing_wishes *wishes;
};

// Under the ledger's lock, so it may not allocate.
static void read_ledger(const struct ledger_view *view, uint32_t stack_count, void *argument) {
    struct tracing_tally *tally = ((struct reading *)argument)->tally;
    const struct tracing_wishes *wishes = ((struct reading *)argument)->wishes;
    const struct hs_ledger *ledger = view->ledger;
    tally->totals = ledger->totals;
    tally->peak = ledger->peak.totals;
    tally->readings = ledger->readings;
    tally->has_lost_blocks = LOAD(store.header->lost_blocks);
    tally->has_caveats =
        tally->has_lost_blocks || LOAD(store.header->flags) & ~(HS_OPEN_FREE_LISTS | HS_TOO_MANY_STACKS);
    tally->start_ns = ledger->start_ns;
    tally->is_copied = wishes->copy_file >= 0 && copy_state(wishes->copy_file, stack_count);
    struct hs_amount live = {0}, allocated = {0};
    size_t row = 0;
    for (uint32_t stack = 0; stack < stack_count; stack++) {
        const struct hs_counter *counter = &view->counters[stack];
        add(&live, counter->live);
        add(&allocated, counter->allocated);
        if ((counter->live.blocks || counter->live.size_bytes) && row++ < wishes->row_limit) {
            wishes->stacks[row - 1] = stack;
            wishes->sizes[row - 1] = counter->live.size_bytes;
            wishes->counts[row - 1] = counter->live.blocks;
        }
    }
    tally->live = live;
    tally->allocated = allocated;
    tally->row_count = row;
}

bool tracing_take_tally(struct tracing_tally *tally, const struct tracing_wishes *wishes) {
    if (!enter_core())
        return false;
    if (wishes->copy_file >= 0)
        unseen_measure();
    struct reading reading = {tally, wishes};
    bool is_taken = events_read_ledger(wishes->label, wishes->label_bytes, read_ledger, &reading);
    leave_core();
    return is_taken;
}

uint32_t tracing_stack_count(void) { return store.header ? LOAD(store.header->stack_count) : 0; }

bool tracing_reset_peak(void) {
    if (!enter_core())
        return false;
    bool is_reset = events_reset_peak();
    leave_core();
    return is_reset;
}

void tracing_scan(void) {
    if (enter_core()) {
        scan_now();
        leave_core();
    }
}
