// See ignore_fn.h.
#include "stacks/ignore_fn.h"

#include <errno.h>

#include "base/lock.h"
#include "base/table.h"
#include "state/session.h"
#include "state/store.h"

// A minute in all: the first answer may need a large program's debug information.
enum { POLL_NS = 100000, MOST_POLLS = 400000 };

static PER_SESSION struct lock question_lock;
static PER_SESSION struct table verdicts; // written under the lock

static bool supervisor_may_answer(void) {
    return !(LOAD(store.header->flags) & HS_UNANSWERED) && !LOAD(store.header->detached) &&
           SYSCALL(kill, session.config.supervisor_pid, 0) != -ESRCH;
}

static enum hs_verdict ask(uint32_t frame) {
    struct hs_header *header = store.header;
    bool has_turn = false;
    uint32_t verdict = HS_VERDICT_PENDING;
    for (int polls = 0; !verdict && polls < MOST_POLLS && supervisor_may_answer(); polls++) {
        if (!has_turn && (has_turn = lock_try(&question_lock)))
            PUBLISH(header->question, frame);
        sleep_ns(POLL_NS);
        uint32_t answer = ACQUIRE(header->answer);
        verdict = answer >> HS_VERDICT_BITS == frame ? answer % (1 << HS_VERDICT_BITS) : table_find(&verdicts, frame);
    }
    if (has_turn) {
        if (verdict)
            table_set(&verdicts, frame, verdict);
        lock_release(&question_lock);
    }
    if (!verdict)
        session_flag(HS_UNANSWERED);
    return verdict;
}

bool is_ignored_stack(const uint32_t *frames, uint32_t length) {
    while (length && frames[--length] >= HS_FIRST_FRAME) {
        enum hs_verdict verdict = table_find(&verdicts, frames[length]);
        if (!verdict)
            verdict = ask(frames[length]);
        if (verdict != HS_VERDICT_LOOK_AT_CALLER)
            return verdict == HS_VERDICT_IGNORE;
    }
    return false;
}
