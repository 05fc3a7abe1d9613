// See seccomp.h.
#include "hosts/preloaded/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>

#include "base/bpf.h"
#include "hosts/preloaded/folder.h"
#include "state/session.h"

enum { MOST_INSTRUCTIONS = 8192, MOST_FILTERS = 64 };

// One thread's filter is taken to bind all. Any thread claims room atomically, and publishes the filter last.
static struct sock_filter instructions[MOST_INSTRUCTIONS];
static const struct sock_filter *filters[MOST_FILTERS];
static size_t instruction_count, filter_count;
static bool refuses_all;

static bool allows(long number, const long arguments[6]) {
    for (size_t index = 0; index < LOAD(filter_count) && index < MOST_FILTERS; index++) {
        const struct sock_filter *filter = ACQUIRE(filters[index]);
        if (!filter || bpf_action(filter, number, arguments) != SECCOMP_RET_ALLOW)
            return false;
    }
    return !LOAD(refuses_all);
}

// Strict mode also takes the cycle counter away, and the clock with it.
void seccomp_before_strict_mode(void) {
    folder_note_unrecordable(UNRECORDABLE_SECCOMP, program_invocation_short_name);
    session_stop(HS_STOP_ASKED);
    STORE(refuses_all, true);
    PUBLISH(system_call_guard, allows);
}

void seccomp_add_filter(const struct sock_fprog *program) {
    size_t start = __atomic_fetch_add(&instruction_count, program->len, __ATOMIC_RELAXED);
    size_t index = __atomic_fetch_add(&filter_count, 1, __ATOMIC_RELAXED);
    if (start + program->len <= MOST_INSTRUCTIONS && index < MOST_FILTERS)
        PUBLISH(filters[index], memcpy(instructions + start, program->filter, program->len * sizeof *instructions));
    else
        STORE(refuses_all, true);
    PUBLISH(system_call_guard, allows);
}

bool seccomp_allows_new_session(void) {
    for (size_t index = 0; index < LOAD(filter_count) && index < MOST_FILTERS; index++) {
        const struct sock_filter *filter = ACQUIRE(filters[index]);
        if (!filter || !bpf_allows_session(filter))
            return false;
    }
    return !LOAD(refuses_all);
}
