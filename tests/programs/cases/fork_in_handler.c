// A timer's handler forks in the middle of malloc and free; each child returns there and allocates.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 70000 in_child
// end: 4321 in_parent < main
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN = 100 };
static pid_t (*bare_fork)(void); // glibc 2.34
void *volatile sink;
volatile sig_atomic_t forks, is_child;

__attribute__((noinline)) void in_child(void) { sink = malloc(700); }
__attribute__((noinline)) void in_parent(void) { sink = malloc(4321); }

static void on_tick(int number) {
    if (forks < CHILDREN && !is_child)
        forks++, is_child = !(forks % 2 && bare_fork ? bare_fork : fork)();
}

int main(void) {
    bare_fork = dlsym(RTLD_DEFAULT, "_Fork");
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 900}, {0, 900}}, NULL);
    for (unsigned round = 0; forks < CHILDREN && !is_child; round++)
        free(sink = malloc(round % 7 ? 40 : 40000));
    if (is_child)
        in_child(), _exit(0);
    int status, count = 0;
    while (wait(&status) > 0)
        count += !status;
    in_parent();
    return count != CHILDREN;
}
