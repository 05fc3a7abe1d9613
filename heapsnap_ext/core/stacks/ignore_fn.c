// See ignore_fn.h.
#include "stacks/ignore_fn.h"

#include "base/lock.h"
#include "base/table.h"
#include "state/questions.h"
#include "state/session.h"

static PER_SESSION struct lock answers_lock;
static PER_SESSION struct table answers; // by frame; written under the lock

static enum hs_frame_answer ask_about(uint32_t frame) {
    uint8_t answer;
    if (question_ask(HS_ASK_IGNORE_FN, &frame, sizeof frame, &answer, sizeof answer) != sizeof answer) {
        session_flag(HS_UNANSWERED);
        return HS_COUNT_IT;
    }
    if (lock_take(&answers_lock)) {
        table_set(&answers, frame, answer);
        lock_release(&answers_lock);
    }
    return answer;
}

bool is_ignored_stack(const uint32_t *frames, uint32_t length) {
    while (length && frames[--length] >= HS_FIRST_FRAME) {
        enum hs_frame_answer answer = table_find(&answers, frames[length]) ?: ask_about(frames[length]);
        if (answer != HS_ASK_ABOUT_CALLER)
            return answer == HS_IGNORE_IT;
    }
    return false;
}
