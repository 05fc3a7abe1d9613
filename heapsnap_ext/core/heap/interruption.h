// Lets a thread go on being recorded after a signal handler has left a hook for good, at any instruction.
//
// Each module that has a lock has a function that ends in `_mend`. If this thread holds the lock, it makes the data
// consistent and releases the lock. The call that was interrupted is counted or not, but whole.
#pragma once

// If the thread holds a lock that cannot be mended, it stops the session instead.
void mend_after_interruption(void);
