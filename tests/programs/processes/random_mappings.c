// Maps and unmaps runs of pages at random, from three functions, and prints the bytes that each has left.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 6000, MOST_RUN_PAGES = 9, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE };

#define MAPPER(name)                                                                                                   \
    __attribute__((noipa)) int name(char *start, size_t size) {                                                        \
        return mmap(start, size, PROT_READ | PROT_WRITE, FLAGS, -1, 0) != start;                                       \
    }

MAPPER(north) MAPPER(south) MAPPER(east)

static int release(char *start, size_t size) { return munmap(start, size); }

int main(void) {
    static int (*const actions[])(char *, size_t) = {release, north, south, east};
    static char owners[PAGES];
    // Far from where the kernel puts other mappings.
    char *base = (char *)(1L << 36);
    long page_bytes = sysconf(_SC_PAGESIZE), sizes[4] = {0};
    for (int round = 0; round < 20000; round++) {
        int action = rand() % 4, count = 1 + rand() % MOST_RUN_PAGES, first = rand() % (PAGES - count);
        if (actions[action](base + first * page_bytes, count * page_bytes))
            return 1;
        memset(owners + first, action, count);
    }
    for (int page = 0; page < PAGES; page++)
        sizes[(int)owners[page]] += page_bytes;
    printf("%ld %ld %ld\n", sizes[1], sizes[2], sizes[3]);
    return 0;
}
