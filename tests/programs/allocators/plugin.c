// A library with an allocator of its own, whose functions start with several short instructions.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define KEEP __attribute__((noipa))

void *volatile sink;

#ifndef USES_MALLOC
static __thread void *spare;

// It keeps one block of 4096 bytes for each thread.
KEEP static void *own_mi_malloc(size_t size) {
    void *block = size == 4096 ? spare : NULL;
    spare = block ? NULL : spare;
    return block ? block : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

KEEP static void own_mi_free(void *block) { spare = block; }
#define malloc own_mi_malloc
#define free own_mi_free
#endif

KEEP void plugin_keep(void) { sink = malloc(100000); }
KEEP void plugin_give_back(void) { free(sink = malloc(4096)); }

static pthread_t threads[4];
static volatile int is_running;

static void *churn(void *unused) {
    while (is_running)
        plugin_give_back();
    return NULL;
}

void plugin_start(void) {
    is_running = 1;
    for (int index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, churn, NULL);
}

void plugin_stop(void) {
    is_running = 0;
    for (int index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
}

static void *work(void *unused) {
    plugin_keep();
    return NULL;
}

void plugin_keep_on_thread(void) {
    pthread_t thread;
    plugin_give_back();
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}
