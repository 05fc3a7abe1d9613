// Cancels threads while they allocate; then main leaves by pthread_exit, and the last thread goes on.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 20000 in_cleanup
// end: 7000 after_main_left
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *volatile sink;
static sem_t started;

__attribute__((noinline)) void in_cleanup(void *unused) { sink = malloc(1000); }
__attribute__((noinline)) void after_main_left(void) { sink = malloc(7000); }

static void *churn(void *runs_commands) {
    pthread_cleanup_push(in_cleanup, NULL);
    for (sem_post(&started);; pthread_testcancel()) {
        void *volatile block = malloc(2000000);
        free(block);
        munmap(mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
        if (runs_commands && system("exit 0"))
            abort();
    }
    pthread_cleanup_pop(0);
}

static void *outlive(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    after_main_left();
    return NULL;
}

int main(void) {
    pthread_t thread;
    sem_init(&started, 0, 0);
    clearenv();
    for (long round = 0; round < 20; round++) {
        pthread_create(&thread, NULL, churn, (void *)(round % 2));
        sem_wait(&started);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    if (getenv("ANYTHING"))
        return 1;
    pthread_create(&thread, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}
