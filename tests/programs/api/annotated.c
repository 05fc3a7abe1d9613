/* Uses every annotation. It is C89, and C++ too. */
#include <errno.h>
#include <heapsnap.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline)) static

typedef struct {
    char *memory;
    size_t used_bytes;
} zone_t;

static void *volatile kept;
static char outside_heap[4096];

APART void open_zone(zone_t *zone, size_t size_bytes) {
    zone->memory = (char *)malloc(size_bytes);
    zone->used_bytes = 0;
}

APART char *carve(zone_t *zone, size_t size_bytes) {
    char *block = zone->memory + zone->used_bytes;
    zone->used_bytes += size_bytes;
    heapsnap_pool_alloc(zone, block, size_bytes);
    return block;
}

APART void lend(size_t size_bytes) { heapsnap_pool_alloc(outside_heap, outside_heap, size_bytes); }

APART void seen(void) { kept = malloc(111); }

APART void unseen(void) { kept = malloc(222); }

static void use_zone(size_t size_bytes) {
    zone_t zone;
    char *first;
    int count;
    open_zone(&zone, size_bytes);
    zone.used_bytes = size_bytes - 1000;
    first = carve(&zone, 100);
    for (count = 0; count < 9; count++)
        carve(&zone, 100);
    heapsnap_snapshot("filled");
    heapsnap_pool_free(&zone, first);
    heapsnap_pool_free(&zone, first);
    heapsnap_snapshot("one freed");
    heapsnap_pool_clear(&zone);
    heapsnap_snapshot("cleared");
    zone.used_bytes = 0;
    carve(&zone, 7);
    kept = zone.memory = (char *)realloc(zone.memory, 50);
    heapsnap_snapshot("resized");
    zone.used_bytes = 0;
    carve(&zone, 7);
    free(zone.memory);
    heapsnap_snapshot("released");
    heapsnap_pool_clear(&zone);
}

int main(int count, char **arguments) {
    int kept_errno;
    use_zone(count > 1 ? (size_t)atol(arguments[1]) : 1000);

    errno = EDOM;
    lend(300);
    lend(400);
    heapsnap_snapshot("lent");
    heapsnap_pool_free(outside_heap, outside_heap);

    heapsnap_resume();
    seen();
    heapsnap_pause();
    heapsnap_pause();
    free(kept);
    heapsnap_resume();
    unseen();
    lend(500);
    heapsnap_snapshot("paused");
    heapsnap_resume();
    seen();
    heapsnap_snapshot("resumed");
    heapsnap_snapshot(NULL);
    kept_errno = errno == EDOM;
    heapsnap_pause();
    printf("errno %s\n", kept_errno ? "kept" : "lost");
    return 0;
}
