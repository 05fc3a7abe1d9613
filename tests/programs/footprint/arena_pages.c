// Takes 24 MB in small blocks on a thread, 8 MB on the main one, and 5 MiB by moving the break itself.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void *volatile sink;

__attribute__((noinline)) void *on_thread(void *unused) {
    for (int i = 0; i < 24000; i++)
        sink = malloc(992);
    return unused;
}

__attribute__((noinline)) void on_main(void) {
    for (int i = 0; i < 8000; i++)
        sink = malloc(992);
}

__attribute__((noinline)) void by_sbrk(void) { sink = sbrk(4 << 20); }
__attribute__((noinline)) void by_brk(void) { sink = (void *)(long)brk((char *)sbrk(0) + (2 << 20)); }

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, on_thread, NULL);
    pthread_join(thread, NULL);
    on_main();
    by_sbrk();
    by_brk();
    sbrk(-(1 << 20));
}
