// See scans.h.
#include "holders/scans.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cpython/interpreter.h"
#include "heap/block_walk.h"
#include "heap/events.h"
#include "heap/mappings.h"
#include "holders/children.h"
#include "holders/other_threads.h"
#include "holders/search.h"
#include "hooks/allocator.h"
#include "stacks/modules.h"
#include "state/definitions.h"
#include "state/store.h"

#define SCAN_IS_DUE (1ULL << 62) // in a thread's `session_id`, which then fails the test in `enter_core`
#define MOST_BYTES_BY_DEFAULT (8LL << 30)
enum { MOST_BLOCKS_BY_DEFAULT = 16000000, MOST_BLOCKS = 1 << 30, SMALL_HEAP_BYTES = 1 << 20 };
enum { MOST_COPIED_BYTES = 128 << 20, MIMALLOC_SEGMENT_BYTES = 32 << 20 };
enum { CHECK_INTERVAL_NS = 5000000, LOCK_POLL_NS = 200000, MOST_LOCK_POLLS = 300000 };

struct wishes {
    enum hs_scan_reason reason;
    bool has_python, stops_threads, has_limits;
};

// All written under `lock`, which is held while a copy is waited for. So it is only ever tried.
static PER_SESSION struct lock lock;
static PER_SESSION struct workspace *running;
static PER_SESSION int32_t running_pid;
static PER_SESSION uint32_t asks_taken;
static PER_SESSION int64_t next_check_ns, scanned_bytes; // any thread reads these, and the two above
static PER_SESSION bool has_older_heap;

static int64_t heap_bytes(void) { return LOAD(store.header->ledger.totals.heap_bytes); }

// Otherwise the block map has too few of the blocks.
static bool can_scan(void) {
    const struct hs_config *config = &session.config;
    return config->heap && !config->sample_bytes && !config->pages_as_heap && !session.counts_only &&
           !python.uses_tracemalloc && !session_stop_reason();
}

static bool runs_python(void) { return LOAD(python_status.state) == PYTHON_RUNNING; }

static size_t result_bytes(const struct hs_scan *result) {
    return sizeof *result + result->path_count * sizeof(struct hs_scan_path) +
           result->row_count * sizeof(struct hs_scan_row) + result->text_bytes;
}

// A record that finds no room stops the session, and a scan is not worth that.
static bool has_room_for(const struct hs_scan *result) {
    if (!lock_take(&definitions_lock))
        return false;
    size_t needed_bytes = 4 * store.header->definition_words + result_bytes(result) + page_bytes();
    bool has_room =
        needed_bytes <= store.regions[HS_DEFINITIONS].ready_bytes || store_grow(HS_DEFINITIONS, needed_bytes);
    lock_release(&definitions_lock);
    return has_room;
}

static void log_result(struct hs_scan *result) {
    enum hs_stop stop = session_stop_reason();
    if (stop && stop != HS_STOP_PYTHON_ENDED)
        return;
    if (!has_room_for(result))
        result->outcome = HS_SCAN_NO_MEMORY;
    struct hs_scan_path *paths = (void *)(result + 1);
    if (result->outcome != HS_SCAN_WHOLE && result->outcome != HS_SCAN_UNREADABLE)
        result->path_count = result->row_count = result->text_bytes = 0;
    for (struct hs_scan_path *path = paths; path < paths + result->path_count; path++)
        if (path->step == HS_STEP_LIBRARY)
            path->place = frame_of_address(path->place);
    define_record(HS_DEFINE_SCAN, result, result_bytes(result));
}

static void finish_running(bool waits) {
    if (!running || !child_has_ended(running_pid, waits))
        return;
    other_threads_release(running);
    log_result(&running->result);
    if (running->result.reason == HS_SCAN_ASKED)
        PUBLISH(store.header->scans_answered, asks_taken);
    SYSCALL(munmap, running, sizeof *running);
    running = NULL;
    STORE(running_pid, 0);
}

static void advise_leaves(int advice) {
    uintptr_t table = ACQUIRE(shadow_leaves.slots_and_shift);
    const struct table_slot *slots = table_slots(table);
    for (size_t index = 0; slots && index <= table_mask(table); index++)
        if (slots[index].value)
            SYSCALL(madvise, slots[index].value, LEAF_SLOTS * sizeof(uint32_t), advice);
}

// A forked child gets empty leaves, but the copy must have them. If the program forks meanwhile, its child drops them.
static long clone_with_block_map(struct workspace *shared) {
    advise_leaves(MADV_KEEPONFORK);
    long pid = child_start(search_heap, shared, shared->stack + sizeof shared->stack, 0);
    advise_leaves(MADV_WIPEONFORK);
    return pid;
}

static uintptr_t main_thread_descriptor(void) {
    const struct thread *main_thread = thread_find(process_page.pid);
    return main_thread ? (uintptr_t)main_thread->busy + (pthread_self() - (uintptr_t)&this_thread.busy) : 0;
}

// CPython's frames are mapped as arenas too, among its pools. Without the GIL it has mimalloc's aligned arenas instead.
static void list_arenas(struct workspace *shared) {
    uintptr_t alignment = python.span.start ? MIMALLOC_SEGMENT_BYTES : 1;
    if ((python.span.start && !python.layout.is_free_threaded) || !mappings_lock())
        return;
    const struct hs_range *range = NULL;
    while (shared->arena_count < MOST_ARENAS &&
           (range = mappings_find((struct span){range ? range->end : 0, UINTPTR_MAX}))) {
        // One that only turned out to have blocks in it may hold more of the program's.
        const struct hs_site *site = mappings_site(range->site);
        struct span span = {(range->start + alignment - 1) & -alignment, range->end & -alignment};
        if (site->kind == HS_ARENA && site->stack == HS_STACK_CUT && span.start < span.end)
            shared->arenas[shared->arena_count++] = span;
    }
    mappings_unlock();
}

// `stack_pointer` lies below the program's frames and saved registers.
__attribute__((noinline)) static void start_copy(struct wishes wishes, uintptr_t stack_pointer) {
    struct hs_scan result = {.reason = wishes.reason, .clock_ns = clock_ns(), .heap_bytes = heap_bytes()};
    bool is_too_large = wishes.has_limits && result.heap_bytes > MOST_BYTES_BY_DEFAULT;
    bool counts_older = store.header->attached_rss_bytes, is_empty = !result.heap_bytes && !counts_older;
    long mapped = is_too_large || is_empty ? -1
                                           : SYSCALL(mmap, NULL, sizeof *running, PROT_READ | PROT_WRITE,
                                                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (call_failed(mapped)) {
        result.outcome = is_too_large ? HS_SCAN_TOO_LARGE : is_empty ? HS_SCAN_WHOLE : HS_SCAN_NO_MEMORY;
        log_result(&result);
        return;
    }
    struct workspace *shared = running = (void *)mapped;
    shared->result = result;
    shared->stack_pointer = stack_pointer;
    shared->main_descriptor = main_thread_descriptor();
    shared->tid = SYSCALL(gettid);
    shared->rss_bytes = current_rss_bytes();
    shared->most_blocks = wishes.has_limits ? MOST_BLOCKS_BY_DEFAULT : MOST_BLOCKS;
    shared->has_python = wishes.has_python;
    shared->counts_older = counts_older;
    shared->misses_blocks =
        has_older_heap || LOAD(session.has_paused) || LOAD(store.header->lost_blocks) || allocator.is_overridden;
    list_arenas(shared);
    if (wishes.stops_threads)
        other_threads_stop(shared);
    long pid = clone_with_block_map(shared);
    SYSCALL(madvise, shared, sizeof *shared, MADV_DONTFORK);
    if (pid < 0)
        shared->result.outcome = HS_SCAN_NO_COPY;
    STORE(running_pid, pid);
}

// Under the lock. The frame keeps the registers, which may hold the only pointer to a block.
__attribute__((noinline)) static void start_scan(struct wishes wishes) {
    volatile char lowest;
    __builtin_unwind_init();
    finish_running(true);
    STORE(scanned_bytes, heap_bytes() > scanned_bytes ? heap_bytes() : scanned_bytes);
    start_copy(wishes, (uintptr_t)&lowest & -8);
    lowest = 0;
}

static bool has_grown(void) {
    return session.config.holders == HS_HOLDERS_ALWAYS && heap_bytes() >= SMALL_HEAP_BYTES &&
           heap_bytes() >= LOAD(scanned_bytes) + LOAD(scanned_bytes) / 2;
}

static bool is_asked(void) { return LOAD(store.header->scans_asked) != LOAD(asks_taken); }

// The program goes on while these scans run. It waits only if it grows by half again before the last one is done.
static void tend(void) {
    int saved_errno = errno;
    if (!lock_try(&lock))
        return;
    finish_running(false);
    STORE(next_check_ns, clock_ns() + CHECK_INTERVAL_NS);
    if (is_asked() && !running) {
        STORE(asks_taken, LOAD(store.header->scans_asked));
        if (events_apply_all() && can_scan())
            start_scan((struct wishes){.reason = HS_SCAN_ASKED, .has_python = runs_python()});
        if (!running)
            PUBLISH(store.header->scans_answered, asks_taken);
    } else if (has_grown() && can_scan()) {
        start_scan((struct wishes){.reason = HS_SCAN_GROWN, .has_python = runs_python()});
    }
    lock_release(&lock);
    errno = saved_errno;
}

void scans_notice_heap(void) {
    if (LOAD(running_pid) ? clock_ns() >= LOAD(next_check_ns) || has_grown()
                          : is_asked() || (has_grown() && can_scan()))
        this_thread.session_id |= SCAN_IS_DUE;
}

bool scans_resume_hook(void) {
    uint64_t id = LOAD(process_page.session_id);
    if (id == SESSION_STOPPED || this_thread.session_id != (id | SCAN_IS_DUE))
        return false;
    // A vfork child leaves the scan to its parent.
    if (!is_borrowing_memory()) {
        this_thread.session_id = id;
        tend();
    }
    return true;
}

// A live reader makes an idle thread call this.
static void tend_from_outside(void) {
    if (!this_thread.inside && enter_core()) {
        tend();
        leave_core();
    }
}

void scans_start(bool misses_blocks) {
    has_older_heap = misses_blocks;
    store.header->tend_scans_address = (uintptr_t)tend_from_outside;
}

static bool wait_for_lock(void) {
    for (int polls = 0; polls < MOST_LOCK_POLLS; polls++, sleep_ns(LOCK_POLL_NS))
        if (lock_try(&lock))
            return true;
    return false;
}

// With no wishes, there is only the scan that is running.
static void scan(const struct wishes *wishes, bool waits) {
    int saved_errno = errno;
    if (!wait_for_lock())
        return;
    if (wishes)
        start_scan(*wishes);
    finish_running(waits);
    lock_release(&lock);
    errno = saved_errno;
}

void scan_now(void) {
    if (events_apply_all() && can_scan())
        scan(&(struct wishes){.reason = HS_SCAN_ASKED, .has_python = runs_python()}, true);
}

static void scan_at_end(struct wishes wishes, bool waits) {
    wishes.reason = HS_SCAN_AT_END;
    wishes.has_limits = session.config.holders != HS_HOLDERS_ALWAYS;
    bool is_wanted = session.config.holders != HS_HOLDERS_NO && can_scan() && events_apply_all();
    bool is_minor = process_page.pid != session.config.root_pid && heap_bytes() < SMALL_HEAP_BYTES;
    scan(is_wanted && !(wishes.has_limits && is_minor) ? &wishes : NULL, waits);
}

static void finish_from_outside(void) {
    if (this_thread.busy || !LOAD(running_pid) || !session_own_header())
        return;
    STORE(this_thread.busy, BUSY);
    scan(NULL, true);
    leave_core();
}

// The scan runs while the interpreter frees its objects. That copies their pages, which a large heap cannot afford.
// After Ctrl-C the interpreter ends by a signal, so the result is fetched before then.
void scan_at_end_of_python(void) {
    if (session.config.holders == HS_HOLDERS_NO)
        return scan(NULL, true);
    int (*at_exit)(void (*)(void)) = python_find("Py_AtExit");
    scan_at_end((struct wishes){.has_python = true}, heap_bytes() > MOST_COPIED_BYTES || at_exit(finish_from_outside));
}

void scans_before_ending(enum hs_ending ending) {
    if (ending == HS_EXITED && enter_core()) {
        scan_at_end((struct wishes){.has_python = runs_python(), .stops_threads = true}, true);
        leave_core();
    } else if (ending != HS_NOT_ENDED) {
        finish_from_outside();
    }
}
