// Uses up its descriptors and limits the size of its files, then allocates and forks.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 1000 in_parent < main
// end: 2000 in_child < main
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile sink;

__attribute__((noinline)) void in_parent(void) { sink = malloc(1000); }
__attribute__((noinline)) void in_child(void) { sink = malloc(2000); }

int main(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 20;
    setrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    if (!fork())
        in_child(), _exit(open("/dev/null", O_RDONLY) >= 0);
    in_parent();
    int status;
    return wait(&status) < 0 || status;
}
