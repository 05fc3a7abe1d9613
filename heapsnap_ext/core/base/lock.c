// See lock.h.
#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "base/arch/arch.h"

// Patience is counted in waits, not in time, so that it does not run out while the whole process is stopped.
enum { SPINS = 200, WAIT_NS = 100000000, MOST_WAITS = 100 };

bool lock_take(struct lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (!LOAD(lock->word) && lock_try(lock))
            return true;
        arch_relax();
    }
    for (int waits = 0; __atomic_exchange_n(&lock->word, 2, __ATOMIC_ACQUIRE);) {
        if (waits == MOST_WAITS || locks_are_given_up()) {
            give_up_locks();
            return false;
        }
        waits += SYSCALL(futex, &lock->word, FUTEX_WAIT_PRIVATE, 2, &((struct timespec){0, WAIT_NS})) == -ETIMEDOUT;
    }
    return true;
}

void lock_release(struct lock *lock) {
    if (__atomic_exchange_n(&lock->word, 0, __ATOMIC_RELEASE) == 2)
        SYSCALL(futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}
