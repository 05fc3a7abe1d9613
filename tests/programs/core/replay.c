// Plays lines of `ACTION SITE SLOT SIZE` from a file, where each site is a function of its own.
// With a second argument, each line goes to one of so many threads, and a baton fixes the order.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_THREADS = 8 };
static void *volatile slots[1024];
static char script[1 << 22], *next = script;
static sem_t batons[MOST_THREADS];
static long thread_count = 1, is_done;

#define SITE(n)                                                                                                        \
    __attribute__((noipa)) static void site##n(char action, long slot, size_t size) {                                  \
        slots[slot] = action == 'm' ? malloc(size) : action == 'c' ? calloc(1, size) : realloc(slots[slot], size);     \
    }
SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5) SITE(6) SITE(7)
static void (*const sites[])(char, long, size_t) = {site0, site1, site2, site3, site4, site5, site6, site7};

static void *play(void *number) {
    for (long own = (long)number, turn; !sem_wait(&batons[own]) && !is_done; sem_post(&batons[turn])) {
        char action = *next++;
        long site = strtol(next, &next, 10), slot = strtol(next, &next, 10), size = strtol(next, &next, 10);
        if (action == 'f')
            free(slots[slot]);
        else
            sites[site](action, slot, size);
        turn = site % thread_count;
        is_done = !*++next;
    }
    for (long other = 0; other < thread_count; other++)
        sem_post(&batons[other]);
    return NULL;
}

int main(int argc, char **argv) {
    if (read(open(argv[1], O_RDONLY), script, sizeof script - 1) <= 0)
        return 1;
    thread_count = argc > 2 ? atol(argv[2]) : 1;
    pthread_t threads[MOST_THREADS];
    for (long number = 0; number < thread_count; number++)
        sem_init(&batons[number], 0, 0);
    for (long number = 1; number < thread_count; number++)
        pthread_create(&threads[number], NULL, play, (void *)number);
    sem_post(&batons[0]);
    play(0);
    _exit(0);
}
