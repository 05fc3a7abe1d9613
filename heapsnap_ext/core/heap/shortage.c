// See shortage.h.
#include "heap/shortage.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "heap/threads.h"
#include "state/extents.h"
#include "state/session.h"
#include "state/store.h"

// A program that uses up its memory on purpose, and recovers, keeps its recording while that takes under this share.
enum { NEGLIGIBLE_SHARE = 64 };
enum { MALLOC_PADDING_BYTES = 2 << 20 }; // what an allocator may ask of the kernel beyond the block itself

static PER_SESSION bool is_given_up; // written under the start lock

static size_t address_space_bytes(void) {
    char line[32] = {0};
    const char *field = line;
    read_file("/proc/self/statm", line, sizeof line - 1);
    return parse_number(&field, 10) * page_bytes();
}

static bool can_map(size_t size_bytes) {
    long pages = SYSCALL(mmap, NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!call_failed(pages))
        SYSCALL(munmap, pages, size_bytes);
    return !call_failed(pages);
}

static size_t own_bytes(void) {
    size_t size_bytes = memory_mapped_bytes();
    for (int region = 0; region < HS_REGION_COUNT; region++)
        size_bytes += extent_start(store.header, region, LOAD(store.regions[region].extent_count));
    return size_bytes;
}

// A request may also fail because it is absurd, or because the allocator has limits of its own.
static bool would_help_request(uint64_t size_bytes) {
    size_t own = own_bytes();
    return own >= address_space_bytes() / NEGLIGIBLE_SHARE && (size_bytes <= own || can_map(size_bytes - own)) &&
           !can_map(size_bytes + MALLOC_PADDING_BYTES);
}

static bool would_help_fit(uint64_t limit_bytes) { return address_space_bytes() - own_bytes() <= limit_bytes; }

static bool give_up_if(bool (*would_help)(uint64_t), uint64_t size_bytes) {
    if (this_thread.busy || !session_own_header())
        return false;
    // A signal handler that allocates must not wait for the start lock. Nor may this thread look busy while it waits,
    // since the holder may be waiting for busy threads.
    struct signal_mask mask = block_signals();
    take_start_lock();
    if (!is_given_up && store.header && would_help(size_bytes)) {
        session_stop(HS_STOP_NO_ROOM);
        threads_wait_until_idle();
        store_release_regions();
        threads_forget();
        memory_release_all();
        is_given_up = true;
    }
    bool has_room = is_given_up; // also if another thread got here first
    lock_release(&process_page.start_lock);
    restore_signals(mask);
    return has_room;
}

bool gives_up_tables_for(size_t size_bytes) { return size_bytes && give_up_if(would_help_request, size_bytes); }

bool gives_up_tables_to_fit(uint64_t limit_bytes) { return give_up_if(would_help_fit, limit_bytes); }
