// Each argument is one way to use memory beside live blocks. It ends by printing what the kernel and malloc say.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SCENE __attribute__((noinline)) static void
enum { MIB = 1 << 20, SIZE = 64 * MIB, ROWS = SIZE / 1008, WRITABLE = PROT_READ | PROT_WRITE };
enum { PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

void *volatile sink, *rows[ROWS], *notes[ROWS], **next_note = notes;
char static_data[SIZE];

static void *fill(void *start, size_t size) { return sink = memset(start, 1, size); }
static void await(void) { puts("ready"), fflush(stdout), getchar(); }

SCENE live(void) {
    for (int i = 0; i < ROWS; i++)
        fill(rows[i] = malloc(1000), 1000);
}

SCENE note(void) { *next_note++ = malloc(1000); }

SCENE pinned(void) {
    for (int i = 0; i < ROWS; i++) {
        fill(rows[i] = malloc(1000), 1000);
        if (i % 200 == 199 || i == ROWS - 1)
            note();
    }
    for (int i = 0; i < ROWS; i++)
        free(rows[i]);
}

// jemalloc can give back no page on which a block still lives.
SCENE thinned(void) {
    for (int i = 0; i < ROWS; i++)
        if (i % 4)
            free(rows[i]);
}

SCENE untouched(void) { fill(malloc(4 * SIZE), MIB); }
SCENE mapped(void) { fill(mmap(NULL, 4 * SIZE, WRITABLE, PRIVATE, -1, 0), SIZE); }
SCENE unmapped(void) { munmap(fill(mmap(NULL, SIZE, WRITABLE, PRIVATE, -1, 0), SIZE), SIZE); }
SCENE advised(void) { madvise(fill(mmap(NULL, SIZE, WRITABLE, PRIVATE, -1, 0), SIZE), SIZE, MADV_DONTNEED); }
SCENE raw(void) { fill((void *)syscall(SYS_mmap, NULL, SIZE, WRITABLE, PRIVATE, -1, 0), SIZE); }
SCENE moved_break(void) { fill(sbrk(SIZE), SIZE); }
SCENE in_static(void) { fill(static_data, SIZE); }

SCENE raw_break(void) {
    char *start = (char *)syscall(SYS_brk, 0);
    syscall(SYS_brk, start + SIZE);
    fill(start, SIZE);
}

SCENE only_read(void) {
    volatile char *zeros = mmap(NULL, SIZE, WRITABLE, PRIVATE, -1, 0);
    for (int offset = 0; offset < SIZE; offset += 4096)
        zeros[offset];
}

__attribute__((noinline)) static void *map_chunk(void) { return mmap(NULL, SIZE, WRITABLE, PRIVATE, -1, 0); }
__attribute__((noinline)) static void *collected_malloc(void) { return sink = map_chunk(); }
SCENE own_allocator(void) { fill(collected_malloc(), SIZE); }

static void *new_object(size_t size) {
    int file = memfd_create("scene", 0);
    void *start = ftruncate(file, size) ? NULL : mmap(NULL, size, WRITABLE, MAP_SHARED, file, 0);
    close(file);
    return start;
}

SCENE memfd(void) { fill(new_object(SIZE), SIZE); }

SCENE system_v(void) {
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    fill(shmat(segment, NULL, 0), SIZE);
    shmctl(segment, IPC_RMID, NULL);
}

// A child fills it, and this process keeps it unread.
SCENE handed_over(void) {
    void *start = new_object(SIZE);
    if (!fork())
        fill(start, SIZE), _exit(0);
    wait(NULL);
}

static void *use_stack(void *done) {
    char buffer[MIB];
    fill(buffer, sizeof buffer);
    pthread_barrier_wait(done);
    return pause(), NULL;
}

SCENE threads(void) {
    static pthread_barrier_t done;
    pthread_barrier_init(&done, NULL, SIZE / MIB + 1);
    for (int i = 0; i < SIZE / MIB; i++)
        pthread_create(&(pthread_t){0}, NULL, use_stack, &done);
    pthread_barrier_wait(&done);
}

// The child never allocates, and stays until this process ends.
SCENE copied(void) {
    int done[2];
    if (!pipe(done) && !fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 0; i < ROWS; i++)
            fill(rows[i], 1);
        close(done[1]);
        pause();
    }
    close(done[1]);
    sink = (void *)read(done[0], done, 1);
}

// Once a large block has been freed, glibc takes others of that size from its arenas.
static void *mix_sizes(void *unused) {
    free(sink = malloc(MIB));
    for (int i = 0; i < ROWS / 2; i++)
        fill(malloc(1000), 1000), i % 200 ? NULL : fill(malloc(200000), 200000);
    return unused;
}

SCENE mixed(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, mix_sizes, NULL);
    pthread_join(thread, NULL);
    sink = malloc(SIZE / 4); // untouched, so that the end is surveyed
}

static void *do_nothing(void *unused) { return unused; }

SCENE never_joined(void) {
    for (int i = 0; i < 600; i++)
        pthread_create(&(pthread_t){0}, NULL, do_nothing, NULL), usleep(2500);
}

SCENE kept_batches(void) {
    for (int i = 0; i < 100; i++)
        fill(new_object(MIB / 4), MIB / 4), usleep(15000);
}

SCENE secretive(void) { prctl(PR_SET_DUMPABLE, 0); }
SCENE killed(void) { raise(SIGKILL); }

static size_t jemalloc_figure(const char *name) {
    int (*control)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    uint64_t epoch = 1;
    size_t value = 0, size = sizeof value;
    if (control && !control("epoch", NULL, NULL, &epoch, sizeof epoch))
        control(name, &value, &size, NULL, 0);
    return value;
}

int main(int count, char **words) {
#define NAMED(scene) {#scene, scene}
    static const struct {
        const char *name;
        void (*play)(void);
    } SCENES[] = {NAMED(live),      NAMED(pinned),       NAMED(thinned),      NAMED(untouched),     NAMED(mapped),
                  NAMED(unmapped),  NAMED(advised),      NAMED(raw),          NAMED(moved_break),   NAMED(raw_break),
                  NAMED(in_static), NAMED(only_read),    NAMED(memfd),        NAMED(own_allocator), NAMED(system_v),
                  NAMED(threads),   NAMED(handed_over),  NAMED(copied),       NAMED(never_joined),  NAMED(kept_batches),
                  NAMED(await),     NAMED(secretive),    NAMED(killed),       NAMED(mixed)};
    FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    size_t pss_kib = 0;
    setvbuf(stdout, NULL, _IONBF, 0), setvbuf(rollup, NULL, _IONBF, 0);
    for (char **word = words + 1; *word; word++)
        for (size_t index = 0; index < sizeof SCENES / sizeof *SCENES; index++)
            if (!strcmp(*word, SCENES[index].name))
                SCENES[index].play();
    while (fgets(line, sizeof line, rollup))
        sscanf(line, "Pss: %zu", &pss_kib);
    size_t active = jemalloc_figure("stats.active");
    printf("%zu %zu\n", pss_kib << 10, active ? active - jemalloc_figure("stats.allocated") : mallinfo2().fordblks);
}
