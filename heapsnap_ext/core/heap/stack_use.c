// See stack_use.h.
#include "heap/stack_use.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "heap/events.h"

enum { MOST_STACK_BYTES = 1 << 30 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool has_key;

static void set_use(struct thread *thread, int64_t size_bytes) {
    // The ledger wants a stack with every event, and leaves it alone for this kind.
    struct hs_event event = {
        .size_bytes = size_bytes - thread->stack_bytes, .stack = HS_STACK_CUT, .kind = HS_EVENT_STACKS};
    thread->stack_bytes = size_bytes;
    if (event.size_bytes)
        events_add(thread, event, (struct hs_event){0});
}

static __thread bool has_exited __attribute__((tls_model("initial-exec")));

static void on_thread_exit(void *unused) {
    struct thread *thread = enter_core();
    has_exited = true;
    if (thread) {
        set_use(thread, 0);
        leave_core();
    }
}

static void make_key(void) { has_key = !pthread_key_create(&exit_key, on_thread_exit); }

// The kernel puts the random bytes above the first frame, and glibc puts a thread's descriptor there.
static uintptr_t stack_top(uintptr_t sp) {
    uintptr_t first = getauxval(AT_RANDOM), own = (uintptr_t)pthread_self();
    return own - sp < first - sp ? own : first;
}

void record_stack_use(struct thread *thread, uintptr_t sp) {
    uintptr_t size_bytes = stack_top(sp) - sp;
    if (has_exited || size_bytes > MOST_STACK_BYTES) // a coroutine's stack, or a signal handler's
        return;
    if (!thread->stack_bytes && !pthread_once(&once, make_key) && has_key)
        pthread_setspecific(exit_key, thread);
    set_use(thread, size_bytes);
}
