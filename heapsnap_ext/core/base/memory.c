// See memory.h.
#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"

enum { CHUNK_BYTES = 256 << 10, SMALLEST_BITS = 6, LARGEST_BITS = 15, SIZE_CLASSES = 64 };

struct mapping {
    struct mapping *next;
    void *start;
    size_t size_bytes;
};

// All under `lock`. A forked child reads `mappings` at any point of its parent's update.
static PER_SESSION struct lock lock;
static PER_SESSION struct mapping *mappings;
static PER_SESSION char *unused, *unused_end;
static PER_SESSION void *spare_pieces[SIZE_CLASSES];

static void *map_pages(size_t size_bytes) {
    long pages =
        SYSCALL(mmap, NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (call_failed(pages))
        return NULL;
    // By this pair of flags, the supervisor tells the core's memory from the program's.
    SYSCALL(madvise, pages, size_bytes, MADV_RANDOM);
    SYSCALL(madvise, pages, size_bytes, MADV_DONTDUMP);
    return (void *)pages;
}

static void remember(struct mapping *mapping, void *start, size_t size_bytes) {
    *mapping = (struct mapping){mappings, start, size_bytes};
    PUBLISH(mappings, mapping);
}

static void *carve(size_t size_bytes) {
    if ((size_t)(unused_end - unused) < size_bytes) {
        char *chunk = map_pages(CHUNK_BYTES);
        if (!chunk)
            return NULL;
        remember((struct mapping *)chunk, chunk, CHUNK_BYTES);
        unused = chunk + (1 << SMALLEST_BITS);
        unused_end = chunk + CHUNK_BYTES;
    }
    unused += size_bytes;
    return unused - size_bytes;
}

static bool adopt(void *pages, size_t size_bytes) {
    if (!lock_take(&lock))
        return false;
    struct mapping *mapping = carve(1 << SMALLEST_BITS);
    if (mapping)
        remember(mapping, pages, size_bytes);
    lock_release(&lock);
    return mapping;
}

void *memory_map(size_t size_bytes) {
    void *pages = map_pages(size_bytes);
    if (!pages || adopt(pages, size_bytes))
        return pages;
    SYSCALL(munmap, pages, size_bytes);
    return NULL;
}

static unsigned size_class(size_t size_bytes) {
    return size_bytes <= 1 << SMALLEST_BITS ? SMALLEST_BITS : 64 - __builtin_clzll(size_bytes - 1);
}

void *memory_take(size_t size_bytes) {
    unsigned bits = size_class(size_bytes);
    if (!lock_take(&lock))
        return NULL;
    void *spare = spare_pieces[bits], *fresh = NULL;
    if (spare)
        spare_pieces[bits] = *(void **)spare;
    else if (bits <= LARGEST_BITS)
        fresh = carve((size_t)1 << bits);
    lock_release(&lock);
    if (spare)
        return memset(spare, 0, size_bytes < sizeof spare ? sizeof spare : size_bytes);
    return bits <= LARGEST_BITS ? fresh : memory_map((size_t)1 << bits);
}

void memory_give_back(void *piece, size_t size_bytes) {
    if (!piece || !lock_take(&lock))
        return;
    *(void **)piece = spare_pieces[size_class(size_bytes)];
    spare_pieces[size_class(size_bytes)] = piece;
    lock_release(&lock);
}

size_t memory_sum(size_t (*amount_of)(void *start, size_t size_bytes)) {
    size_t sum = 0;
    for (const struct mapping *mapping = ACQUIRE(mappings); mapping; mapping = mapping->next)
        sum += amount_of(mapping->start, mapping->size_bytes);
    return sum;
}

static size_t size_of(void *start, size_t size_bytes) { return size_bytes; }
size_t memory_mapped_bytes(void) { return memory_sum(size_of); }

void memory_mend(void) {
    if (!lock_is_mine(&lock))
        return;
    unused = unused_end = NULL;
    memset(spare_pieces, 0, sizeof spare_pieces);
    lock_release(&lock);
}

// Newest first, so a chunk goes after every record that it holds.
void memory_release_all(void) {
    while (mappings) {
        struct mapping mapping = *mappings;
        mappings = mapping.next;
        SYSCALL(munmap, mapping.start, mapping.size_bytes);
    }
}
