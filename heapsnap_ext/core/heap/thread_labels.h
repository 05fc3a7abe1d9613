// Says which thread allocated. Outside the main thread a stack is replaced by its twin, which has the thread's label.
//
// Labels are few, however many threads there are. The first threads get one each, so that a name that comes late also
// covers what they allocated before. Later threads share one by name, and then by their name without its numbers.
#pragma once

#include "base/system.h"
#include "state/layout.h"

enum { RECENT_TWINS = 1024 };

// A name of a higher rank replaces a thread's name from its start, one of the same rank from then on.
enum name_rank { NAMED_AT_START, NAMED_BY_SYSTEM_CALL, NAMED_BY_PYTHON };

struct thread_label {
    // Any thread writes these, under the definitions' lock.
    uint32_t number; // 0 in the main thread, until that is given a name
    int32_t tid;
    uint64_t name_hash;
    enum name_rank rank;
    bool is_own; // no other thread has this number

    // Only its thread uses these.
    struct recent_twin {
        uint32_t key, twin;
    } recent_twins[RECENT_TWINS];
};

uint32_t find_twin(struct recent_twin *recent, uint32_t label, uint32_t stack);

HOT uint32_t twin_key(uint32_t label, uint32_t stack) { return label << HS_STACK_BITS | stack; }

HOT uint32_t labelled_stack(struct thread_label *label, uint32_t stack) {
    uint32_t number = LOAD(label->number);
    if (!number)
        return stack;
    struct recent_twin *recent = &label->recent_twins[stack % RECENT_TWINS];
    return LIKELY(recent->key == twin_key(number, stack)) ? recent->twin : find_twin(recent, number, stack);
}

// These need the caller to be in the core.
struct thread;
// For the calling thread, as it joins the session.
void thread_label_start(struct thread *thread, int32_t tid);
// The name is in UTF-8. Giving a thread the name that it has is cheap.
void thread_label_rename(struct thread *thread, const char *name, size_t size_bytes, enum name_rank rank);

// For a hook, after the kernel has taken the name.
void note_thread_name(int32_t tid, const char *name);
