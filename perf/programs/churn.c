// Replaces random blocks of 16 to 527 bytes, 12 frames deep. Threads share the work.
// Usage: churn [PAIRS [THREADS [LIVE]]]
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static long pairs = 5000000, threads = 1, live = 50000;

// Touching the block after the call keeps it from becoming a jump.
#define LEVEL(name, callee)                                                                                            \
    __attribute__((noinline)) static char *name(size_t size) {                                                         \
        char *block = callee(size);                                                                                    \
        ((volatile char *)block)[0] = 1;                                                                               \
        return block;                                                                                                  \
    }
LEVEL(level12, malloc)
LEVEL(level11, level12)
LEVEL(level10, level11)
LEVEL(level9, level10)
LEVEL(level8, level9)
LEVEL(level7, level8)
LEVEL(level6, level7)
LEVEL(level5, level6)
LEVEL(level4, level5)
LEVEL(level3, level4)
LEVEL(level2, level3)
LEVEL(level1, level2)

static void *work(void *seed) {
    uint64_t random = 88172645463325252u + (uintptr_t)seed;
    uint64_t count = live / threads;
    char **blocks = calloc(count, sizeof *blocks);
    for (long i = pairs / threads; i > 0; i--) {
        random ^= random << 13, random ^= random >> 7, random ^= random << 17;
        char **slot = &blocks[(random >> 32) * count >> 32];
        free(*slot);
        *slot = level1(16 + random % 512);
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
