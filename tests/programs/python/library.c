// C code for Python to call: it calls back, and allocates in a thread that Python does not know.
#include <pthread.h>
#include <stdlib.h>

void *volatile kept;

__attribute__((noipa)) static void inner_leaf(size_t size) { kept = malloc(size), kept = NULL; }
void native_leaf(size_t size) { inner_leaf(size), kept = NULL; }
void native_relay(void (*callback)(void)) { callback(), kept = NULL; }
void *native_worker(void *size) { return inner_leaf((size_t)size), kept = NULL; }

void run_thread(size_t size) {
    pthread_t thread;
    pthread_create(&thread, NULL, native_worker, (void *)size);
    pthread_join(thread, NULL);
}
