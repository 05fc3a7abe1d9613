// Threads that allocate, load, fork, compute and wait, until stdin ends. It fails if anything disturbs one of them.
// Each argument is a letter for each kind of thread: a(llocate), l(oad), f(ork), c(ompute), e(poll), s(leep).
// The main thread does the first.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (dprintf(2, "%s failed: %m\n", #condition), _exit(1)))

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((noinline)) static void allocate(void) {
    char *blocks[200];
    for (int index = 0; index < 200; index++)
        memset(blocks[index] = realloc(malloc(8), 16 + 37 * index), index, 16);
    for (int index = 0; index < 200; index++)
        CHECK(blocks[index][15] == (char)index), free(blocks[index]);
}

static void load(void) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && !dlclose(library));
    usleep(200);
}

static void fork_child(void) {
    int status;
    pid_t child = fork();
    if (!child)
        allocate(), _exit(7);
    CHECK(waitpid(child, &status, 0) == child && status == 7 << 8);
    usleep(1000);
}

// The sums stay in vector registers, and errno keeps its value.
__attribute__((target_clones("avx2", "default"))) static void compute(void) {
    typedef double vector __attribute__((vector_size(32)));
    vector sum = {0}, step = {1, 2, 3, 4};
    *(volatile int *)&errno = EDOM;
    for (int turn = 0; turn < 500000; turn++)
        sum += step;
    CHECK(sum[0] == 500000 && sum[3] == 2000000 && *(volatile int *)&errno == EDOM);
}

static void wait_for_events(void) {
    static __thread int set;
    set = set ?: epoll_create1(0);
    CHECK(epoll_wait(set, &(struct epoll_event){0}, 1, 5) == 0);
}

static void nap(void) {
    long long start_ns = now_ns();
    CHECK(!usleep(5000) && now_ns() - start_ns >= 5000000);
}

static void work_once(char kind) {
    static void (*const works[])(void) = {['a'] = allocate, ['l'] = load,            ['f'] = fork_child,
                                          ['c'] = compute,  ['e'] = wait_for_events, ['s'] = nap};
    works[(int)kind]();
}

static void *work(void *kind) {
    for (;;)
        work_once(*(char *)kind);
    return NULL;
}

int main(int count, char **words) {
    sigset_t mask;
    sigemptyset(&mask), sigaddset(&mask, SIGUSR1), sigprocmask(SIG_SETMASK, &mask, NULL);
    for (char *kind = words[1] + 1; *kind; kind++)
        pthread_create(&(pthread_t){0}, NULL, work, kind);
    dprintf(1, "%d\n", getpid());
    for (int ready = 0; !ready; CHECK((ready = poll(&(struct pollfd){0, POLLIN}, 1, 0)) >= 0))
        work_once(*words[1]);
    sigprocmask(SIG_SETMASK, NULL, &mask);
    CHECK(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGUSR2));
    _exit(0);
}
