// The hook for pthread_setname_np. It may be called with any of the program's locks held.
#include <pthread.h>

#include "heap/thread_labels.h"
#include "hooks/next.h"

// The C library has no call for this, but the kernel numbers a thread's CPU clock after the thread.
static int32_t tid_of(pthread_t thread) {
    enum { CLOCK_KIND_BITS = 3 };
    clockid_t clock;
    return pthread_getcpuclockid(thread, &clock) ? 0 : ~(clock >> CLOCK_KIND_BITS);
}

EXPORTED int pthread_setname_np(pthread_t thread, const char *name) {
    int32_t tid = tid_of(thread); // first, as a detached thread may be gone afterwards
    int error = NEXT(pthread_setname_np)(thread, name);
    if (!error && tid)
        note_thread_name(tid, name);
    return error;
}
