// Keeps a program's last block from counting as temporary only because a destructor frees it first at the exit.
#include <stddef.h>

#include "heap/threads.h"
#include "state/session.h"

extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *module);

static void forget_newest_block(void *unused) {
    struct thread *thread = LOAD(process_page.session_id) != SESSION_UNSTARTED ? enter_core() : NULL;
    if (thread) {
        thread->churn.newest_block = 0;
        leave_core();
    }
}

// `exit` runs the destructors of the thread's own variables before all others.
__attribute__((constructor)) static void watch_for_exit(void) {
    this_thread.inside = true; // the C library allocates a record, which is not the program's
    __cxa_thread_atexit_impl(forget_newest_block, NULL, &__dso_handle);
    this_thread.inside = false;
}
