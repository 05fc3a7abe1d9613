// See lock.h.
#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "base/arch/arch.h"

// Patience is counted in waits, not in time, so that it does not run out while the whole process is stopped.
enum { SPINS = 200, WAIT_NS = 100000000, MOST_WAITS = 100 };
enum { AWAITED = 1, MOST_NESTED_LOCKS = 8 };

static __thread struct {
    uint32_t token, depth;
    const struct lock *tried[MOST_NESTED_LOCKS]; // has every lock that the thread holds
} holder __attribute__((tls_model("initial-exec")));

static uint32_t own_token(void) {
    static uint32_t last_token;
    while (UNLIKELY(!holder.token))
        holder.token = __atomic_add_fetch(&last_token, 2, __ATOMIC_RELAXED);
    return holder.token;
}

static bool change(struct lock *lock, uint32_t old, uint32_t new) {
    return __atomic_compare_exchange_n(&lock->word, &old, new, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static bool take_if_free(struct lock *lock, uint32_t flags) {
    holder.tried[holder.depth % MOST_NESTED_LOCKS] = lock;
    bool is_taken = change(lock, 0, own_token() | flags);
    holder.depth += is_taken;
    return is_taken;
}

bool lock_try(struct lock *lock) { return !LOAD(lock->word) && take_if_free(lock, 0); }

bool lock_take(struct lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (lock_try(lock))
            return true;
        arch_relax();
    }
    for (int waits = 0; !take_if_free(lock, AWAITED);) {
        if (waits == MOST_WAITS || locks_are_given_up()) {
            give_up_locks();
            return false;
        }
        uint32_t word = LOAD(lock->word);
        struct timespec patience = {0, WAIT_NS};
        if (word && change(lock, word, word | AWAITED))
            waits += SYSCALL(futex, &lock->word, FUTEX_WAIT_PRIVATE, word | AWAITED, &patience) == -ETIMEDOUT;
    }
    return true;
}

void lock_release(struct lock *lock) {
    holder.depth--;
    if (__atomic_exchange_n(&lock->word, 0, __ATOMIC_RELEASE) & AWAITED)
        SYSCALL(futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

bool lock_is_mine(const struct lock *lock) { return (LOAD(lock->word) & ~AWAITED) == own_token(); }

bool holds_any_lock(void) {
    for (int index = 0; index < MOST_NESTED_LOCKS; index++)
        if (holder.tried[index] && lock_is_mine(holder.tried[index]))
            return true;
    return false;
}
