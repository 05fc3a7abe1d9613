// Forks in ways that skip the atfork handlers; each child allocates, and frees what it inherited.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 1000 in_parent < main
// end: 2000 after_raw_fork
// end: 3000 after_clone
// end: 4000 after_bare_fork
// end: 5000 after_vfork
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile sink, *volatile inherited;
static char stack[1 << 16];

__attribute__((noinline)) void in_parent(void) { inherited = malloc(1000); }
__attribute__((noinline)) void after_raw_fork(void) { sink = malloc(2000), free(inherited); }
__attribute__((noinline)) int after_clone(void *unused) { return sink = malloc(3000), free(inherited), 0; }
__attribute__((noinline)) void after_bare_fork(void) { free(inherited), sink = malloc(4000); }
__attribute__((noinline)) void after_vfork(void) { sink = malloc(5000); }

int main(void) {
    pid_t (*bare_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork"); // glibc 2.34
    in_parent();
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
        after_raw_fork(), _exit(0);
    clone(after_clone, stack + sizeof stack, SIGCHLD, NULL);
    if (!(bare_fork ? bare_fork : fork)())
        after_bare_fork(), _exit(0);
    if (!vfork())
        after_vfork(), _exit(0);
    int status, count = 0;
    while (wait(&status) > 0)
        count += !status;
    return count != 4;
}
