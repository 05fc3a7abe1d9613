// A lock that gives up rather than hang the program.
#pragma once

#include "base/system.h"

struct lock {
    uint32_t word; // 0 if it is free; otherwise its holder's token, plus 1 if it is awaited
};

// The session defines these. Once one lock has been waited for in vain, it stops, and no other is waited for.
void give_up_locks(void);
bool locks_are_given_up(void);

bool lock_try(struct lock *lock);
// False, and the session is stopped, if the holder never lets go: a signal handler may have ended its thread.
__attribute__((warn_unused_result)) bool lock_take(struct lock *lock);
void lock_release(struct lock *lock);

// For a thread that a signal handler has taken out of the core at any instruction.
bool lock_is_mine(const struct lock *lock);
bool holds_any_lock(void);
