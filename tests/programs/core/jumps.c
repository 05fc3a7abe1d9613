// Leaves a busy loop by siglongjmp from a timer, again and again, and keeps 1,000 bytes after each time.
// The loop calls an allocator of its own, since the C library's does not survive such a jump.
// With an argument, the handler jumps only within itself, and returns.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { ROUNDS = 1500 };
static sigjmp_buf timed_out;
static volatile sig_atomic_t stays_in_handler, has_rung;
void *volatile sink;
volatile int went_left, went_right;

static void on_alarm(int number) {
    sigjmp_buf here;
    if (!stays_in_handler)
        siglongjmp(timed_out, 1);
    if (!sigsetjmp(here, 0))
        siglongjmp(here, 1);
    has_rung = 1;
}

// New stacks, large blocks and reallocs take the core through each of its locks.
__attribute__((noipa)) static void churn(unsigned path, int levels) {
    if (!levels)
        free(sink = realloc(sink = malloc(path % 8 ? 32 : 200000), 48));
    else if (path >> levels & 1)
        churn(path, levels - 1), went_left++;
    else
        churn(path, levels - 1), went_right++;
}

__attribute__((noipa)) static void after_timeout(void) { sink = malloc(1000); }

int main(int argc, char **argv) {
    static volatile unsigned path, round;
    stays_in_handler = argc > 1;
    signal(SIGALRM, on_alarm);
    for (; round < ROUNDS; round++) {
        if (!sigsetjmp(timed_out, 1)) {
            has_rung = 0;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + round % 100}}, NULL);
            while (!has_rung)
                churn(path++, 14);
        }
        after_timeout();
    }
}
