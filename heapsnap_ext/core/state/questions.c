// See questions.h.
#include "state/questions.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>

#include "state/session.h"
#include "state/store.h"

// Patience is the sum of the naps, not time, so that it does not run out while the whole run is stopped.
#define PATIENCE_NS 60000000000LL // an answer may need a large program's debug information
#define ABANDONED_NS 3000000000LL
enum { SILENCE_NS = 1000000000, SHORTEST_NAP_NS = 20000, LONGEST_NAP_NS = 5000000, NAP_SHARE = 8 };

static const struct hs_shared *shared; // written while a session starts; a forked child inherits it
static void (*when_abandoned)(void);   // set as the core is loaded
// Any thread writes these two.
static uint32_t dead_pulse = UINT32_MAX; // the value at which the pulse was last found to have stopped
static PER_SESSION bool is_out_of_patience;
static PER_SESSION struct lock turn_lock; // for the header's question and the messages' region

void questions_connect(int config_file) {
    void *place = (void *)shared; // a thread of an earlier session may still read there
    long page = SYSCALL(mmap, place, sizeof *shared, PROT_READ, MAP_SHARED | (place ? MAP_FIXED : 0), config_file);
    shared = call_failed(page) ? NULL : (void *)page;
    dead_pulse = UINT32_MAX;
}

static uint32_t supervisor_pulse(void) { return shared ? LOAD(shared->pulse) : 0; }

void questions_stop_when_abandoned(void (*then)(void)) { when_abandoned = then; }

static void stop_for_good(enum hs_stop reason) {
    session_stop(reason);
    if (when_abandoned)
        when_abandoned();
}

void questions_check_supervisor(int64_t now_ns) {
    static PER_SESSION uint32_t last_pulse;
    static PER_SESSION int64_t last_pulse_ns;
    if (when_abandoned && (supervisor_pulse() != last_pulse || !last_pulse_ns))
        last_pulse = supervisor_pulse(), last_pulse_ns = now_ns;
    bool is_detached = LOAD(store.header->detached);
    if (LIKELY(!is_detached && (!when_abandoned || now_ns - last_pulse_ns < ABANDONED_NS)))
        return;
    stop_for_good(is_detached ? HS_STOP_ASKED : HS_STOP_ABANDONED);
}

struct wait {
    int64_t total_ns, silent_ns;
    uint32_t pulse;
};

// Wakes the supervisor and takes a nap. False if waiting is no use.
static bool keep_waiting(struct wait *wait) {
    uint32_t pulse = supervisor_pulse();
    if (pulse != wait->pulse)
        *wait = (struct wait){.total_ns = wait->total_ns, .pulse = pulse};
    if (wait->silent_ns > SILENCE_NS)
        STORE(dead_pulse, pulse);
    if (wait->total_ns > PATIENCE_NS)
        STORE(is_out_of_patience, true);
    if (!shared || pulse == LOAD(dead_pulse) || LOAD(is_out_of_patience) || LOAD(store.header->detached) ||
        session_stop_reason() == HS_STOP_STUCK)
        return false;
    SYSCALL(futex, &shared->bell, FUTEX_WAKE, 1);
    int64_t nap_ns = SHORTEST_NAP_NS + wait->total_ns / NAP_SHARE;
    nap_ns = nap_ns < LONGEST_NAP_NS ? nap_ns : LONGEST_NAP_NS;
    sleep_ns(nap_ns);
    wait->total_ns += nap_ns;
    wait->silent_ns += nap_ns;
    return true;
}

static bool await_answer(struct wait *wait) {
    while (ACQUIRE(store.header->answer.number) != store.header->question.number)
        if (!keep_waiting(wait))
            return false;
    return true;
}

static long ask_in_turn(struct wait *wait, struct hs_message question, const void *text, void *answer) {
    struct hs_header *header = store.header;
    // A late answer to an earlier question must not land on this one.
    if (!await_answer(wait) || !store_reserve(HS_MESSAGES, 1 + (size_t)question.size_bytes + question.room_bytes))
        return -1;
    char *messages = store.regions[HS_MESSAGES].data;
    if (question.size_bytes)
        memcpy(messages, text, question.size_bytes);
    question.number = header->question.number;
    header->question = question;
    PUBLISH(header->question.number, question.number + 1);
    if (!await_answer(wait) || header->answer.size_bytes > question.room_bytes)
        return -1;
    if (header->answer.size_bytes)
        memcpy(answer, messages + question.size_bytes, header->answer.size_bytes);
    return header->answer.size_bytes;
}

long question_ask(enum hs_question kind, const void *text, size_t question_bytes, void *answer, size_t room_bytes) {
    struct wait wait = {0};
    if (!shared || !store.header)
        return -1;
    while (!lock_try(&turn_lock))
        if (!keep_waiting(&wait))
            return -1;
    struct hs_message question = {.kind = kind, .size_bytes = question_bytes, .room_bytes = room_bytes};
    long answer_bytes = ask_in_turn(&wait, question, text, answer);
    lock_release(&turn_lock);
    return answer_bytes;
}

bool question_lengthen_file(uint64_t size_bytes) {
    struct hs_header *header = store.header;
    struct wait wait = {0};
    PUBLISH(header->wanted_file_bytes, size_bytes);
    while (ACQUIRE(header->granted_file_bytes) < size_bytes) {
        if (keep_waiting(&wait))
            continue;
        // The caller would blame a lack of room.
        if (when_abandoned && supervisor_pulse() == LOAD(dead_pulse))
            stop_for_good(HS_STOP_ABANDONED);
        return false;
    }
    return header->granted_file_bytes != HS_REFUSED;
}
