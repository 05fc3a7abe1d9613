// See store.h.
#include "state/store.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>

#include "state/extents.h"
#include "state/questions.h"
#include "state/session.h"

#define MOST_FILE_BYTES (32ULL << 30)
enum { FIRST_EXTENT_BYTES = 16 << 10, FIRST_FILE_BYTES = 192 << 10, SPARE_SHARE = 4, MOST_GROWTH_BYTES = 2 << 20 };

PER_SESSION struct store store;
static PER_SESSION char file_path[STORE_PATH_BYTES];

// All under `store_lock`, which is the last lock to be taken.
static PER_SESSION struct lock store_lock;
static PER_SESSION uint64_t file_bytes, used_bytes;
static PER_SESSION char *next_page; // maps the page at `used_bytes`; with no descriptor, new mappings grow out of it
static PER_SESSION bool is_out_of_reach; // then only the supervisor lengthens the file, lest one of the two shorten it
static PER_SESSION char *ring_extents[HS_MOST_EXTENTS]; // rings never move, so these are not side by side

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

static uint64_t smaller(uint64_t first, uint64_t second) { return first < second ? first : second; }

void store_name_file(const char *path) { strcpy(file_path, path); }

void store_leave_file_to_supervisor(void) { is_out_of_reach = true; }

static bool can_lengthen_file(void) { return *file_path || is_out_of_reach; }

static bool map_header(int file) {
    uint64_t wanted_bytes = can_lengthen_file() ? FIRST_FILE_BYTES : MOST_FILE_BYTES;
    file_bytes = smaller(file_size_limit_bytes(), wanted_bytes) & -page_bytes();
    if (!file_bytes || SYSCALL(ftruncate, file, file_bytes))
        return false;
    long pages = SYSCALL(mmap, NULL, 2 * page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file);
    if (call_failed(pages))
        return false;
    SYSCALL(madvise, pages, 2 * page_bytes(), MADV_DONTFORK);
    used_bytes = page_bytes();
    next_page = (char *)pages + used_bytes;
    store.header = (struct hs_header *)pages;
    if (!preallocate((char *)pages, page_bytes()))
        return false;
    store.header->first_extent_bytes = whole_pages(FIRST_EXTENT_BYTES);
    store.header->ring_stride_bytes = whole_pages(sizeof(struct hs_ring));
    return true;
}

bool store_open(int file) {
    _Static_assert(sizeof(struct hs_header) <= 4096, "the header has one page");
    // On most file systems the mappings keep this lock until the process exits or execs, which tells readers that it
    // lives. On the others they turn to /proc.
    while (SYSCALL(flock, file, LOCK_EX) == -EINTR)
        continue;
    bool opened = map_header(file);
    if (!opened) {
        store_close();
        SYSCALL(ftruncate, file, 0); // an empty file tells the collector that there was no room
    }
    SYSCALL(close, file);
    return opened;
}

static bool lengthen_file(uint64_t needed_bytes) {
    if (needed_bytes <= file_bytes)
        return true;
    uint64_t most_bytes = smaller(file_size_limit_bytes(), MOST_FILE_BYTES) & -page_bytes();
    uint64_t size_bytes = smaller(whole_pages(needed_bytes + needed_bytes / SPARE_SHARE), most_bytes);
    if (size_bytes < needed_bytes || !can_lengthen_file())
        return false;
    // A child that a signal handler forked just now has the name of its parent's file.
    struct signal_mask mask = block_signals();
    if (!is_out_of_reach)
        is_out_of_reach = SYSCALL(getpid) != store.header->pid || SYSCALL(truncate, file_path, size_bytes);
    restore_signals(mask);
    if (is_out_of_reach && !question_lengthen_file(size_bytes))
        return false;
    file_bytes = size_bytes;
    return true;
}

// Maps the region's next extent and one more page, at `place` or, if that is NULL, anywhere.
static char *map_extent(enum hs_region which, char *place) {
    unsigned extent = store.regions[which].extent_count;
    size_t size_bytes = extent_bytes(store.header, which, extent);
    long start = SYSCALL(mremap, next_page, page_bytes(), size_bytes + page_bytes(),
                         MREMAP_MAYMOVE | (place ? MREMAP_FIXED : 0), place);
    if (call_failed(start))
        return NULL;
    PUBLISH(store.header->extent_offsets[which][extent], used_bytes / HS_EXTENT_ALIGNMENT);
    store.regions[which].extent_count++;
    used_bytes += size_bytes;
    next_page = (char *)start + size_bytes;
    return (char *)start;
}

// Moves the extents side by side to a place that has room for the new one after them.
static bool move_and_extend(enum hs_region which) {
    struct region *region = &store.regions[which];
    unsigned count = region->extent_count;
    size_t size_bytes = extent_start(store.header, which, count + 1) + page_bytes();
    long place =
        SYSCALL(mmap, NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (call_failed(place))
        return false;
    if (!map_extent(which, (char *)place + extent_start(store.header, which, count))) {
        SYSCALL(munmap, place, size_bytes);
        return false;
    }
    bool is_whole = true;
    for (unsigned extent = 0; extent < count; extent++) {
        size_t start = extent_start(store.header, which, extent), length = extent_bytes(store.header, which, extent);
        char *old = (char *)region->data + start, *new = (char *)place + start;
        if (call_failed(SYSCALL(mremap, old, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, new))) {
            // The session stops, but a thread that has not noticed yet may still read the region.
            memcpy(new, old, region->ready_bytes > start ? smaller(length, region->ready_bytes - start) : 0);
            is_whole = store_give_up();
        }
    }
    region->data = (void *)place;
    return is_whole;
}

static bool add_extent(enum hs_region which) {
    struct region *region = &store.regions[which];
    unsigned extent = region->extent_count;
    if (extent == HS_MOST_EXTENTS || !lock_take(&store_lock))
        return false;
    bool is_added = lengthen_file(used_bytes + extent_bytes(store.header, which, extent));
    if (is_added) {
        // A signal handler that forks or jumps must find each mapping where it is said to be.
        struct signal_mask mask = block_signals();
        if (which == HS_RINGS)
            is_added = (ring_extents[extent] = map_extent(which, NULL));
        else
            is_added = extent ? move_and_extend(which) : (region->data = map_extent(which, NULL)) != NULL;
        restore_signals(mask);
    }
    lock_release(&store_lock);
    return is_added;
}

void store_mend(void) {
    if (lock_is_mine(&store_lock))
        lock_release(&store_lock);
}

static size_t capacity_bytes(enum hs_region which) {
    return extent_start(store.header, which, store.regions[which].extent_count);
}

bool store_grow(enum hs_region which, size_t needed_bytes) {
    struct region *region = &store.regions[which];
    bool has_room = true;
    while (has_room && capacity_bytes(which) < needed_bytes)
        has_room = add_extent(which);
    size_t step_bytes = smaller(region->ready_bytes, MOST_GROWTH_BYTES);
    size_t size_bytes = smaller(whole_pages(needed_bytes + step_bytes), capacity_bytes(which));
    if (!has_room || !preallocate((char *)region->data + region->ready_bytes, size_bytes - region->ready_bytes))
        return false;
    region->ready_bytes = size_bytes;
    return true;
}

bool store_give_up(void) {
    session_stop(HS_STOP_NO_ROOM);
    return false;
}

struct hs_ring *store_add_ring(void) {
    struct region *rings = &store.regions[HS_RINGS];
    if (rings->ready_bytes == capacity_bytes(HS_RINGS) && !add_extent(HS_RINGS))
        return NULL;
    unsigned last = rings->extent_count - 1;
    char *ring = ring_extents[last] + (rings->ready_bytes - extent_start(store.header, HS_RINGS, last));
    if (!preallocate(ring, store.header->ring_stride_bytes))
        return NULL;
    rings->ready_bytes += store.header->ring_stride_bytes;
    return (struct hs_ring *)ring;
}

bool store_copy_header(int to_file, const struct hs_header *header) {
    return !SYSCALL(ftruncate, to_file, file_bytes) &&
           SYSCALL(write, to_file, header, sizeof *header) == sizeof *header;
}

bool store_copy_region(int to_file, int state_file, enum hs_region region, size_t size_bytes) {
    for (long position = 0, count; (size_t)position < size_bytes; position += count) {
        struct file_piece piece = find_piece(store.header, region, position);
        if (call_failed(SYSCALL(lseek, to_file, piece.offset, SEEK_SET)))
            return false;
        count = SYSCALL(sendfile, to_file, state_file, &piece.offset, smaller(piece.size_bytes, size_bytes - position));
        if (count <= 0)
            return false;
    }
    return true;
}

typedef void visitor(void *start, size_t ready_bytes, size_t mapped_bytes);

static void visit_extents(visitor *visit) {
    for (enum hs_region which = 0; which < HS_REGION_COUNT; which++) {
        const struct region *region = &store.regions[which];
        for (unsigned extent = 0; extent < region->extent_count; extent++) {
            size_t start = extent_start(store.header, which, extent);
            size_t length = extent_bytes(store.header, which, extent);
            visit(which == HS_RINGS ? ring_extents[extent] : (char *)region->data + start,
                  region->ready_bytes > start ? smaller(length, region->ready_bytes - start) : 0, length);
        }
    }
}

static void visit_mappings(visitor *visit) {
    if (!store.header)
        return;
    visit_extents(visit);
    visit(next_page, 0, page_bytes());
    visit(store.header, page_bytes(), page_bytes());
}

static void unmap(void *start, size_t ready_bytes, size_t mapped_bytes) { SYSCALL(munmap, start, mapped_bytes); }

void store_release_regions(void) {
    visit_extents(unmap);
    memset(store.regions, 0, sizeof store.regions);
}

void store_close(void) {
    visit_mappings(unmap);
    store = (struct store){0};
}

// This stands in a page of its own, before the copy.
struct copy {
    struct copy *next;
    void *original;
    size_t size_bytes;
};

static __thread struct copy *copies __attribute__((tls_model("initial-exec")));

static void copy_mapping(void *start, size_t ready_bytes, size_t mapped_bytes) {
    long pages =
        SYSCALL(mmap, NULL, page_bytes() + mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (call_failed(pages))
        return;
    *(struct copy *)pages = (struct copy){copies, start, mapped_bytes};
    copies = (struct copy *)pages;
    // The kernel reads it if it may, since another thread could be moving it.
    struct iovec to = {(char *)pages + page_bytes(), ready_bytes}, from = {start, ready_bytes};
    long result = SYSCALL(process_vm_readv, process_page.pid, &to, 1, &from, 1, 0);
    if (result < 0 && result != -EFAULT)
        memcpy(to.iov_base, start, ready_bytes);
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
