// A lock that gives up rather than hang the program.
#pragma once

#include "base/system.h"

struct lock {
    uint32_t word; // 0 free, 1 held, 2 held and awaited
};

static inline bool lock_try(struct lock *lock) {
    uint32_t free = 0;
    return __atomic_compare_exchange_n(&lock->word, &free, 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

// The session defines these. Once one lock has been waited for in vain, it stops, and no other is waited for.
void give_up_locks(void);
bool locks_are_given_up(void);

// False, and the session is stopped, if the holder never lets go: a signal handler may have jumped away from it.
__attribute__((warn_unused_result)) bool lock_take(struct lock *lock);
void lock_release(struct lock *lock);
