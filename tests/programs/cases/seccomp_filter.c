// Installs a filter that kills it for any system call but its own few, and goes on allocating.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 1000 before_filter < main
// end: 3000 before_strict_mode < main
// end: 2000 under_filter < main
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

void *volatile sink;

__attribute__((noinline)) void before_filter(void) { sink = malloc(1000); }
__attribute__((noinline)) void under_filter(void) { sink = malloc(2000); }
__attribute__((noinline)) void before_strict_mode(void) { sink = malloc(3000); }

int main(void) {
    if (!fork()) {
        before_strict_mode();
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT); // refused where a container has a filter already
        for (int round = 0; round < 100000; round++)
            free(sink = malloc(100));
        syscall(SYS_exit, 0);
    }
    int status;
    if (wait(&status) < 0 || status)
        return 1;
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                   ALLOW(brk),
                                   ALLOW(mmap),
                                   ALLOW(munmap),
                                   ALLOW(clock_gettime),
                                   ALLOW(exit_group),
                                   BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
    before_filter();
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}))
        return 2;
    under_filter();
    for (int round = 0; round < 300000; round++)
        free(sink = malloc(round % 1000 ? 100 : 3000000));
    return 0;
}
