// See store.h.
#include "state/store.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>

#include "base/memory.h"
#include "state/session.h"

enum { SHARE_BYTES = 512 << 20, MOST_GROWTH_BYTES = 2 << 20 };

static const unsigned SHARES[HS_REGION_COUNT] = {
    [HS_DEFINITIONS] = 16, [HS_COUNTERS] = 8, [HS_HISTORY] = 24, [HS_SNAPSHOTS] = 2,
    [HS_RANGES] = 1,       [HS_SITES] = 1,    [HS_RINGS] = 11,
};
enum { ALL_SHARES = 64 }; // with one for the header

struct ring_mapping {
    struct ring_mapping *next;
    struct hs_ring *ring;
};

PER_SESSION struct store store;
static PER_SESSION struct ring_mapping *ring_mappings;

// Has the kernel find room for the pages now, since a write to a page without room raises SIGBUS.
static bool preallocate(char *start, size_t size_bytes) {
    long result = SYSCALL(madvise, start, size_bytes, MADV_POPULATE_WRITE);
    if (result != -EINVAL)
        return result == 0;
    // Before Linux 5.14: a write by the kernel fails with EFAULT instead.
    for (size_t offset = 0; offset < size_bytes; offset += page_bytes()) {
        if (SYSCALL(clock_getres, CLOCK_MONOTONIC, start + offset))
            return false;
        memset(start + offset, 0, sizeof(struct timespec));
    }
    return true;
}

static void *map_first_page(int file, uint64_t offset) {
    long page = SYSCALL(mmap, NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (call_failed(page))
        return NULL;
    SYSCALL(madvise, page, page_bytes(), MADV_DONTFORK);
    return (void *)page;
}

static bool map_regions(int file) {
    uint64_t share_bytes = file_size_limit_bytes() / ALL_SHARES;
    share_bytes = (share_bytes < SHARE_BYTES ? share_bytes : SHARE_BYTES) & -page_bytes();
    if (!share_bytes || SYSCALL(ftruncate, file, share_bytes * ALL_SHARES))
        return false;
    struct hs_header *header = store.header = map_first_page(file, 0);
    if (!header || !preallocate((char *)header, page_bytes()))
        return false;
    header->ring_stride_bytes = whole_pages(sizeof(struct hs_ring));
    header->region_offsets[0] = share_bytes;
    for (int region = 0; region < HS_REGION_COUNT; region++) {
        header->region_offsets[region + 1] = header->region_offsets[region] + SHARES[region] * share_bytes;
        if (!(store.regions[region].data = map_first_page(file, header->region_offsets[region])))
            return false;
        store.regions[region].mapped_bytes = page_bytes();
    }
    return true;
}

bool store_open(int file) {
    _Static_assert(sizeof(struct hs_header) <= 4096, "the header has one page");
    // The mappings keep this lock until the process exits or execs, which is how readers know that it lives.
    long error;
    do
        error = SYSCALL(flock, file, LOCK_EX);
    while (error == -EINTR);
    bool opened = !error && map_regions(file);
    if (!opened) {
        store_close();
        SYSCALL(ftruncate, file, 0); // unlike that of a process that was killed just now
    }
    SYSCALL(close, file);
    return opened;
}

static uint64_t region_limit_bytes(enum hs_region region) {
    return store.header->region_offsets[region + 1] - store.header->region_offsets[region];
}

static bool extend(struct region *region, size_t size_bytes) {
    if (size_bytes <= region->mapped_bytes)
        return true;
    // A handler that forks must find the region where it is said to be.
    uint64_t all_signals = UINT64_MAX, mask;
    bool is_masked = !SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
    long moved = SYSCALL(mremap, region->data, region->mapped_bytes, size_bytes, MREMAP_MAYMOVE);
    if (!call_failed(moved))
        *region = (struct region){(void *)moved, region->ready_bytes, size_bytes};
    if (is_masked)
        SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return !call_failed(moved);
}

bool store_grow(enum hs_region which, size_t needed_bytes) {
    struct region *region = &store.regions[which];
    size_t step_bytes = region->ready_bytes < MOST_GROWTH_BYTES ? region->ready_bytes : MOST_GROWTH_BYTES;
    size_t size_bytes = whole_pages(needed_bytes + step_bytes);
    if (size_bytes > region_limit_bytes(which))
        size_bytes = region_limit_bytes(which);
    if (size_bytes < needed_bytes || !extend(region, size_bytes) ||
        !preallocate((char *)region->data + region->ready_bytes, size_bytes - region->ready_bytes)) {
        session_stop(HS_STOP_NO_ROOM);
        return false;
    }
    region->ready_bytes = size_bytes;
    return true;
}

// The rings' region is just the first page of the next ring. It grows into a ring and the page after that.
struct hs_ring *store_add_ring(void) {
    struct region *next = &store.regions[HS_RINGS];
    size_t stride_bytes = store.header->ring_stride_bytes;
    struct ring_mapping *mapping = memory_take(sizeof *mapping);
    if (!mapping || (store.header->ring_count + 1) * stride_bytes > region_limit_bytes(HS_RINGS) ||
        !extend(next, stride_bytes + page_bytes()) || !preallocate(next->data, stride_bytes))
        return NULL;
    *mapping = (struct ring_mapping){ring_mappings, next->data};
    ring_mappings = mapping;
    *next = (struct region){.data = (char *)next->data + stride_bytes, .mapped_bytes = page_bytes()};
    return mapping->ring;
}

typedef void visitor(void *start, size_t used_bytes, size_t mapped_bytes);

static void visit_mappings(visitor *visit) {
    if (!store.header)
        return;
    for (struct ring_mapping *mapping = ring_mappings; mapping; mapping = mapping->next)
        visit(mapping->ring, store.header->ring_stride_bytes, store.header->ring_stride_bytes);
    for (struct region *region = store.regions; region < store.regions + HS_REGION_COUNT; region++)
        if (region->data)
            visit(region->data, region->ready_bytes, region->mapped_bytes);
    visit(store.header, page_bytes(), page_bytes());
}

static void unmap(void *start, size_t used_bytes, size_t mapped_bytes) { SYSCALL(munmap, start, mapped_bytes); }

void store_close(void) {
    visit_mappings(unmap);
    store = (struct store){0};
    ring_mappings = NULL;
}

// This stands in a page of its own, before the copy.
struct copy {
    struct copy *next;
    void *original;
    size_t size_bytes;
};

static __thread struct copy *copies __attribute__((tls_model("initial-exec")));

static void copy_mapping(void *start, size_t used_bytes, size_t mapped_bytes) {
    long pages =
        SYSCALL(mmap, NULL, page_bytes() + mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (call_failed(pages))
        return;
    *(struct copy *)pages = (struct copy){copies, start, mapped_bytes};
    copies = (struct copy *)pages;
    // The kernel reads it if it may, since another thread could be moving it.
    struct iovec to = {(char *)pages + page_bytes(), used_bytes}, from = {start, used_bytes};
    long result = SYSCALL(process_vm_readv, process_page.pid, &to, 1, &from, 1, 0);
    if (result < 0 && result != -EFAULT)
        memcpy(to.iov_base, start, used_bytes);
}

// Before, since the parent does not wait for the child to take its copy.
void store_before_interrupting_fork(void) { visit_mappings(copy_mapping); }

void store_after_interrupting_fork(bool in_child) {
    bool has_copies = copies;
    while (copies) {
        struct copy copy = *copies;
        if (in_child)
            SYSCALL(mremap, (char *)copies + page_bytes(), copy.size_bytes, copy.size_bytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED, copy.original);
        SYSCALL(munmap, copies, page_bytes() + (in_child ? 0 : copy.size_bytes));
        copies = copy.next;
    }
    // So the interrupted hook waits for no other thread, and soon returns.
    if (in_child && has_copies)
        store.header->stop_reason = HS_STOP_STUCK;
}
