// See interruption.h.
#include "heap/interruption.h"

#include <string.h>

#include "base/memory.h"
#include "heap/events.h"
#include "heap/mappings.h"
#include "state/definitions.h"
#include "state/store.h"

static void mend_thread(struct thread *thread) {
    memset(thread->recent_leaves, 0, sizeof thread->recent_leaves);
    memset(thread->label.recent_twins, 0, sizeof thread->label.recent_twins);
    recent_stacks_forget(&thread->recent_stacks);
    native_walker_forget(&thread->native);
    path_forget(&thread->native.path);
    thread->python = NULL;
    thread->head = thread->ring->head;
    events_flush(thread);
}

static void mend_session(void) {
    // Innermost locks first.
    memory_mend();
    store_mend();
    blocks_mend();
    definitions_mend();
    events_mend();
    mappings_mend();
    struct thread *thread = thread_find(SYSCALL(gettid));
    if (holds_any_lock())
        session_stop(HS_STOP_STUCK);
    else if (thread)
        mend_thread(thread);
}

void mend_after_interruption(void) {
    if (lock_is_mine(&process_page.start_lock)) {
        session_stop(HS_STOP_STUCK);
        lock_release(&process_page.start_lock);
    }
    uint64_t session_id = ACQUIRE(process_page.session_id);
    if (this_thread.busy && session_id != SESSION_UNSTARTED && session_id != SESSION_STOPPED)
        mend_session();
    else if (holds_any_lock())
        give_up_locks();
    this_thread.inside = false;
    leave_core();
}
