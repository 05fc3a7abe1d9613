// See bpf.h. The instructions are those that the kernel's seccomp_check_filter accepts.
#include "base/bpf.h"

#include <link.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "base/system.h"

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden"))); // the linker's name for our own header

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

uint32_t bpf_action(const struct sock_filter *filter, long number, const long arguments[6]) {
    uint32_t order = __ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB ? __AUDIT_ARCH_LE : 0;
    struct seccomp_data call = {.nr = number, .arch = __ehdr_start.e_machine | __AUDIT_ARCH_64BIT | order};
    memcpy(call.args, arguments, sizeof call.args);
    return run_filter(filter, &call) & SECCOMP_RET_ACTION_FULL;
}

static const long NEEDED_CALLS[] = {
    SYS_fchmod, SYS_ftruncate, SYS_futex, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_madvise, SYS_mincore,
    SYS_mremap, SYS_newfstatat, SYS_prlimit64, SYS_readlinkat, SYS_rt_sigprocmask, SYS_tgkill,
};
// The core copes if these fail.
static const long OTHER_CALLS[] = {
    SYS_clone, SYS_faccessat, SYS_flock, SYS_fstat, SYS_fstatfs, SYS_geteuid, SYS_getrusage, SYS_lseek,
    SYS_process_vm_readv, SYS_truncate, SYS_utimensat, SYS_wait4, SYS_write,
};
// The loader's, and those with which the supervisor hands files over.
static const long ATTACHING_CALLS[] = {
    SYS_brk, SYS_close, SYS_fcntl, SYS_mmap, SYS_mprotect, SYS_munmap, SYS_openat, SYS_pread64, SYS_read, SYS_recvmsg,
    SYS_rt_sigreturn, SYS_socketpair,
};

static bool allows_all(const struct sock_filter *filter, const long *calls, size_t count, bool may_fail) {
    for (size_t index = 0; index < count; index++) {
        uint32_t action = bpf_action(filter, calls[index], (const long[6]){0});
        if (action != SECCOMP_RET_ALLOW && !(may_fail && (action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_LOG)))
            return false;
    }
    return true;
}

bool bpf_allows_session(const struct sock_filter *filter) {
    return allows_all(filter, NEEDED_CALLS, COUNT_OF(NEEDED_CALLS), false) &&
           allows_all(filter, OTHER_CALLS, COUNT_OF(OTHER_CALLS), true);
}

bool bpf_allows_attaching(const struct sock_filter *filter) {
    return allows_all(filter, NEEDED_CALLS, COUNT_OF(NEEDED_CALLS), true) &&
           allows_all(filter, OTHER_CALLS, COUNT_OF(OTHER_CALLS), true) &&
           allows_all(filter, ATTACHING_CALLS, COUNT_OF(ATTACHING_CALLS), true);
}
