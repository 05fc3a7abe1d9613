// Threads get their names in every way, and each keeps its own number of bytes.
// With an argument, so many threads run one after another instead.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

void *volatile sink;
static pthread_barrier_t turn;

__attribute__((noipa)) static void keep(size_t size) { sink = malloc(size); }

static void *names_itself(void *unused) { return pthread_setname_np(pthread_self(), "own"), keep(1000), NULL; }
static void *uses_prctl(void *unused) { return prctl(PR_SET_NAME, "a-name-that-is-too-long"), keep(2000), NULL; }
static void *has_no_name(void *unused) { return keep(3000), NULL; }
static void *is_named_first(void *unused) { return pthread_barrier_wait(&turn), keep(4000), NULL; }

static void *is_named_last(void *unused) {
    keep(5000);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return NULL;
}

static void *changes_jobs(void *unused) {
    for (volatile int job = 0; job < 2; job++) {
        pthread_setname_np(pthread_self(), job ? "second-job" : "first-job");
        keep(6000 + 1000 * job);
    }
    return NULL;
}

static void *serves_request(void *number) {
    char name[16];
    snprintf(name, sizeof name, "request-%d", (int)(long)number % 10000000);
    pthread_setname_np(pthread_self(), name);
    keep(10);
    return NULL;
}

static void run(void *(*function)(void *), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, (void *)argument);
    if (function == is_named_last)
        pthread_barrier_wait(&turn);
    if (function == is_named_first || function == is_named_last) {
        pthread_setname_np(thread, function == is_named_first ? "first" : "last");
        pthread_barrier_wait(&turn);
    }
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    for (long number = 0; argc > 1 && number < atol(argv[1]); number++)
        run(serves_request, number);
    if (argc > 1)
        return 0;
    pthread_barrier_init(&turn, NULL, 2);
    run(has_no_name, 0), run(names_itself, 0), run(uses_prctl, 0);
    run(is_named_first, 0), run(is_named_last, 0), run(changes_jobs, 0);
    keep(8000);
}
