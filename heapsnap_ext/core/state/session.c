// See session.h.
#include "state/session.h"

#include "state/store.h"

__thread struct this_thread this_thread = {.session_id = UINT64_MAX};
struct process_page process_page;
struct session session;

void take_start_lock(void) {
    while (!lock_try(&process_page.start_lock))
        sleep_ns(10000);
}

bool is_borrowing_memory(void) { return LOAD(process_page.pid) && LOAD(process_page.pid) != SYSCALL(getpid); }

struct hs_header *session_own_header(void) {
    return ACQUIRE(process_page.session_id) != SESSION_UNSTARTED && !is_borrowing_memory() ? store.header : NULL;
}

void session_stop(enum hs_stop reason) {
    uint32_t running = HS_NOT_STOPPED;
    __atomic_store_n(&process_page.session_id, SESSION_STOPPED, __ATOMIC_SEQ_CST);
    if (store.header && __atomic_compare_exchange_n(&store.header->stop_reason, &running, reason, false,
                                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        STORE(store.header->stop_ns, clock_ns());
}

enum hs_stop session_stop_reason(void) { return store.header ? LOAD(store.header->stop_reason) : HS_STOP_ASKED; }

void session_flag(enum hs_flag flag) { __atomic_fetch_or(&store.header->flags, flag, __ATOMIC_RELAXED); }

void session_pause(int change) {
    const struct hs_config *config = &session.config;
    bool has_options = config->sample_bytes || config->by_wall_time || config->stacks || config->pages_as_heap ||
                       !config->heap;
    if (change > 0)
        STORE(session.has_paused, true);
    __atomic_add_fetch(&session.pauses, change, __ATOMIC_SEQ_CST);
    // Another thread may pause or resume meanwhile, and the last store must be right.
    for (int32_t seen = INT32_MIN, pauses; (pauses = __atomic_load_n(&session.pauses, __ATOMIC_SEQ_CST)) != seen;) {
        __atomic_store_n(&session.is_plain, pauses <= 0 && !has_options, __ATOMIC_SEQ_CST);
        seen = pauses;
    }
}

void give_up_locks(void) { session_stop(HS_STOP_STUCK); }

bool locks_are_given_up(void) { return session_stop_reason() == HS_STOP_STUCK; }
