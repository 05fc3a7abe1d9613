// See seccomp.h. The instructions are those that the kernel's seccomp_check_filter accepts.
#include "hosts/preloaded/seccomp.h"

#include <errno.h>
#include <link.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "hosts/preloaded/folder.h"
#include "state/session.h"

enum { MOST_INSTRUCTIONS = 8192, MOST_FILTERS = 64 };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

// One thread's filter is taken to bind all. Any thread claims room atomically, and publishes the filter last.
static struct sock_filter instructions[MOST_INSTRUCTIONS];
static const struct sock_filter *filters[MOST_FILTERS];
static size_t instruction_count, filter_count;
static bool refuses_all;

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right) {
    switch (operation) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return right ? left / right : 0;
    case BPF_AND: return left & right;
    case BPF_OR: return left | right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << right % 32;
    case BPF_RSH: return left >> right % 32;
    default: return -left;
    }
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t left, uint32_t right) {
    switch (BPF_OP(step->code)) {
    case BPF_JEQ: return left == right ? step->jt : step->jf;
    case BPF_JGT: return left > right ? step->jt : step->jf;
    case BPF_JGE: return left >= right ? step->jt : step->jf;
    case BPF_JSET: return left & right ? step->jt : step->jf;
    default: return step->k;
    }
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call, const uint32_t *scratch) {
    switch (BPF_MODE(step->code)) {
    case BPF_ABS: return ((const uint32_t *)call)[step->k / 4];
    case BPF_MEM: return scratch[step->k];
    case BPF_LEN: return sizeof *call;
    default: return step->k;
    }
}

static uint32_t run_filter(const struct sock_filter *step, const struct seccomp_data *call) {
    for (uint32_t a = 0, x = 0, scratch[BPF_MEMWORDS] = {0};; step++) {
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD: a = load(step, call, scratch); break;
        case BPF_LDX: x = load(step, call, scratch); break;
        case BPF_ST: scratch[step->k] = a; break;
        case BPF_STX: scratch[step->k] = x; break;
        case BPF_ALU: a = calculate(BPF_OP(step->code), a, operand); break;
        case BPF_JMP: step += jump_distance(step, a, operand); break;
        case BPF_MISC: a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x; break;
        default: return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        }
    }
}

static bool allows(long number, const long arguments[6]) {
    uint32_t order = __ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB ? __AUDIT_ARCH_LE : 0;
    struct seccomp_data call = {.nr = number, .arch = __ehdr_start.e_machine | __AUDIT_ARCH_64BIT | order};
    memcpy(call.args, arguments, sizeof call.args);
    for (size_t index = 0; index < LOAD(filter_count) && index < MOST_FILTERS; index++) {
        const struct sock_filter *filter = ACQUIRE(filters[index]);
        if (!filter || (run_filter(filter, &call) & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_ALLOW)
            return false;
    }
    return !LOAD(refuses_all);
}

// Strict mode also takes the cycle counter away, and the clock with it.
void seccomp_before_strict_mode(void) {
    folder_note_obstacle(OBSTACLE_SECCOMP, program_invocation_short_name);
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
    static const long calls[] = {SYS_fchmod,  SYS_flock,  SYS_ftruncate, SYS_getpid,     SYS_getppid,        SYS_gettid,
                                 SYS_madvise, SYS_mremap, SYS_mincore,   SYS_prlimit64,  SYS_rt_sigprocmask, SYS_tgkill,
                                 SYS_futex,   SYS_getuid, SYS_nanosleep, SYS_readlinkat, SYS_newfstatat};
    for (size_t index = 0; index < COUNT_OF(calls); index++)
        if (!allows(calls[index], (const long[6]){0}))
            return false;
    return true;
}
