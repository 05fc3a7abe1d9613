// A timer's handler leaves the allocation that it interrupts: by setcontext, or with an argument by exit.
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>

static ucontext_t resume;
static int exits;
static volatile int round_count;
void *volatile kept;

static void on_timer(int number) { exits ? exit(0) : (void)setcontext(&resume); }

int main(int count, char **arguments) {
    exits = count > 1;
    signal(SIGVTALRM, on_timer);
    getcontext(&resume);
    if (round_count++ < 30) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 1000}}, NULL);
        for (;;)
            free(kept = malloc(8));
    }
    kept = malloc(100 << 20);
    return 0;
}
