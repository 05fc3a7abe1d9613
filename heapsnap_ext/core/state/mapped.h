// The part of a state file that describes a process's memory beside its heap.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum hs_mapping_kind {
    // Anonymous memory that no recorded allocator owns. What is resident of these two is unseen.
    HS_MAPPED,
    HS_MAPPED_SHARED,

    HS_SHARED_OBJECT, // of shm_open, memfd_create, shmget or a file in memory
    HS_THREAD_STACK,  // glibc unmaps one where no hook sees it, so the range may be out of date
    HS_ARENA,         // a recorded allocator's
    HS_UNCOUNTED,     // mapped during a pause or by an ignored function
};

enum { HS_LEAST_UNSEEN_BYTES = 1 << 20 }; // less counts as none, as the loader and the runtimes always map a little

struct hs_range {
    uint64_t start, end, site;
};

// All that one stack has mapped of one kind. Resident bytes are measured for the kinds before HS_THREAD_STACK.
struct hs_site {
    uint32_t stack, kind;
    int64_t reserved_bytes, peak_reserved_bytes, resident_bytes, peak_resident_bytes;
    int64_t at_unseen_peak_bytes;
    int64_t counted_bytes; // the measuring thread's running sum, so that readers never see half of one
};

// The kernel's counts, in which a shared page counts in full.
struct hs_resident {
    int64_t anonymous_bytes, file_bytes, shared_bytes, peak_bytes;
};

struct hs_memory {
    // Written as the session starts.
    uint64_t shadow_leaves, hashed_blocks; // the addresses of the block map's tables
    uint64_t first_break, glibc_break;     // the second is the address of the variable
    int64_t start_anonymous_bytes;
    uint32_t malloc_granule_bits;
    bool is_glibc; // whether malloc is glibc's

    // Under the mappings' lock.
    int64_t peak_unseen_bytes, peak_with_unseen_bytes; // the second includes the heap
    int64_t shared_object_bytes;                       // resident, whether or not this process has touched them

    int64_t unseen_bytes;  // of the sites; the core and the supervisor both write it, whenever they have measured
    int64_t unnamed_bytes; // unseen, and in no site; the supervisor writes it

    // Written as the process ends.
    struct hs_resident end;
    int64_t end_profiler_bytes;
    bool has_ended; // from then on, its memory does not count
};

static inline bool is_unseen_kind(uint32_t kind) { return kind <= HS_MAPPED_SHARED; }

static inline int64_t total_unseen_bytes(const struct hs_memory *memory) {
    int64_t size_bytes = __atomic_load_n(&memory->unseen_bytes, __ATOMIC_RELAXED) +
                         __atomic_load_n(&memory->unnamed_bytes, __ATOMIC_RELAXED);
    return size_bytes >= HS_LEAST_UNSEEN_BYTES ? size_bytes : 0;
}
