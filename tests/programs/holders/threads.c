// Ends while its threads live. They keep blocks where only a thread can, and say so if they are disturbed.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static __thread void *volatile per_thread;
static void *volatile table[20000];
static pthread_barrier_t started;

static void complain(int unused) { _exit(write(1, "disturbed\n", 10)); }

__attribute__((noinline)) static void wipe_stack(void) {
    char room[1 << 16];
    explicit_bzero(room, sizeof room);
}

static void *keep_on_stack(void *unused) {
    void *volatile block = malloc(1000000);
    struct epoll_event event;
    per_thread = malloc(2000000);
    pthread_barrier_wait(&started);
    epoll_wait(epoll_create1(0), &event, 1, -1);
    complain(0);
    return block;
}

static void *keep_in_register(void *unused) {
    unsigned long hidden = ~(unsigned long)malloc(3000);
    __asm__ volatile("" : "+r"(hidden));
    wipe_stack();
    pthread_barrier_wait(&started);
#ifdef __x86_64__
    __asm__ volatile("not %0; 1: mov %1, %%eax; syscall; jmp 1b" : "+b"(hidden) : "i"(SYS_pause) : "rax", "rcx", "r11");
#endif
    for (void *volatile block = (void *)~hidden; block;)
        pause();
    return NULL;
}

__attribute__((noinline)) static void *lose(void *unused) {
    void *volatile block = malloc(4000);
    return block ? NULL : unused;
}

int main(void) {
    pthread_t thread;
    signal(SIGCHLD, complain);
    pthread_barrier_init(&started, NULL, 3);
    pthread_create(&thread, NULL, keep_on_stack, NULL);
    pthread_create(&thread, NULL, keep_in_register, NULL);
    pthread_barrier_wait(&started);
    pthread_create(&thread, NULL, lose, NULL);
    pthread_join(thread, NULL);
    for (int index = 0; index < 20000; index++)
        table[index] = malloc(250);
    void *volatile *mapped = (void *)syscall(SYS_mmap, NULL, 1 << 30, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mapped[1 << 20] = malloc(6000000);
    wipe_stack();
}
