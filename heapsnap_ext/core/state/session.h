// A session is one process image's recording. Every hook goes through `enter_core` to reach it.
#pragma once

#include "base/arch/arch.h"
#include "base/lock.h"
#include "state/layout.h"

enum { BUSY = 0x68734273 }; // not a value that the memory of a dead thread is likely to hold

// Only its own thread writes it.
struct this_thread {
    uint64_t session_id;   // of the session that `thread` belongs to
    struct thread *thread;
    uint64_t sample_budget; // allocations pass unseen while they add up to less
    uint32_t busy;          // BUSY in the core: hooks only forward, and the session's memory stays
    bool inside;            // in an allocator: its own allocations are part of the one that it serves
};

extern __thread struct this_thread this_thread __attribute__((tls_model("initial-exec")));

#define SESSION_UNSTARTED 0
#define SESSION_STOPPED (UINT64_MAX - 1)

// The kernel zeroes this page in a forked child, even one that skips the atfork handlers.
struct process_page {
    _Alignas(ARCH_LARGEST_PAGE_BYTES) uint64_t session_id;
    struct lock start_lock;
    int32_t pid; // 0 until a session or an atfork handler sets it
};

extern NEAR struct process_page process_page;

// Written only while a session starts, except where noted.
struct session {
    struct hs_config config;
    bool counts_only; // the host sets it: no stacks are walked, and every block goes to HS_STACK_CUT
    int32_t only_tid; // the host sets it: if not 0, other threads' allocations are ignored
    bool is_plain;    // no option asks for work beyond a stack and an event; `session_pause` also writes it
    bool has_paused;  // any thread sets it
    int32_t pauses;   // any thread, atomically
};

extern NEAR struct session session;

// Not `lock_take`, which needs a session to stop.
void take_start_lock(void);

// Starts the session if need be, and gives the calling thread its share of it. hosts/start.c defines it.
struct thread *join_session(void);

// NULL if nothing is to be recorded. Otherwise `leave_core` must follow.
HOT struct thread *enter_core(void) {
    if (UNLIKELY(this_thread.busy))
        return NULL;
    STORE(this_thread.busy, BUSY);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return LIKELY(this_thread.session_id == LOAD(process_page.session_id)) ? this_thread.thread : join_session();
}

HOT void leave_core(void) { PUBLISH(this_thread.busy, 0); }

// Whether this is a vfork child, which borrows its parent's memory and must not leave its own ids there.
bool is_borrowing_memory(void);

// The state file's header, if this very process has one; it may have stopped recording. Safe in a vfork child.
struct hs_header *session_own_header(void);

void session_stop(enum hs_stop reason);
enum hs_stop session_stop_reason(void);
void session_flag(enum hs_flag flag);
// While the changes add up to more than 0, new blocks are not recorded. Frees still are.
void session_pause(int change);
