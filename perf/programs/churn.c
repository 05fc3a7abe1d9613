// Replaces random blocks of 16 to 527 bytes, from 16 paths of 12 frames in random order. Threads share the work.
// Usage: churn [PAIRS [THREADS [LIVE]]]
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static long pairs = 5000000, threads = 1, live = 50000;

// Touching the block after a call keeps the call from becoming a jump.
#define LEVEL(name, call)                                                                                              \
    __attribute__((noipa)) static char *name(size_t size, unsigned path) {                                             \
        char *block = call;                                                                                            \
        ((volatile char *)block)[0] = 1;                                                                               \
        return block;                                                                                                  \
    }
#define FORK(name, callee)                                                                                             \
    LEVEL(name##_left, callee(size, path >> 1))                                                                        \
    LEVEL(name##_right, callee(size, path >> 1))                                                                       \
    LEVEL(name, (path & 1 ? name##_left : name##_right)(size, path))
LEVEL(level12, malloc(size))
LEVEL(level11, level12(size, path))
FORK(level9, level11)
FORK(level7, level9)
LEVEL(level6, level7(size, path))
FORK(level4, level6)
FORK(level2, level4)
LEVEL(level1, level2(size, path))

static void *work(void *seed) {
    uint64_t random = 88172645463325252u + (uintptr_t)seed;
    uint64_t count = live / threads;
    char **blocks = calloc(count, sizeof *blocks);
    for (long i = pairs / threads; i > 0; i--) {
        random ^= random << 13, random ^= random >> 7, random ^= random << 17;
        char **slot = &blocks[(random >> 32) * count >> 32];
        free(*slot);
        *slot = level1(16 + random % 512, random >> 9);
    }
    for (uint64_t i = 0; i < count; i++)
        free(blocks[i]);
    free(blocks);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) pairs = atol(argv[1]);
    if (argc > 2) threads = atol(argv[2]);
    if (argc > 3) live = atol(argv[3]);
    if (threads == 1)
        return work(NULL) != NULL;
    pthread_t workers[threads];
    for (long i = 0; i < threads; i++)
        pthread_create(&workers[i], NULL, work, (void *)i);
    for (long i = 0; i < threads; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
