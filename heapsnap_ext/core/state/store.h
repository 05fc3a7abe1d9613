// The state file's mappings. No descriptor stays open: the file is lengthened by its name, and mappings grow into it.
#pragma once

#include "base/system.h"
#include "state/layout.h"

struct region {
    void *data; // moves as it grows, so use it under the lock that layout.h names for the region's count
    size_t ready_bytes;
    unsigned extent_count;
};

struct store {
    struct hs_header *header;
    struct region regions[HS_REGION_COUNT];
};

extern struct store store;

enum { STORE_PATH_BYTES = 576 };

// For `host_open_state`, to say how the file is lengthened. After neither, it is sparse at its full size.
void store_name_file(const char *path);
void store_leave_file_to_supervisor(void);
// Maps an empty file and closes it.
bool store_open(int file);
void store_close(void);
// Unmaps all but the header, once the session has stopped and no other thread is in the core.
void store_release_regions(void);

bool store_grow(enum hs_region region, size_t size_bytes);

// Makes the region's first bytes safe to write. False if there is no room.
static inline bool store_try_reserve(enum hs_region region, size_t size_bytes) {
    return LIKELY(size_bytes <= store.regions[region].ready_bytes) || store_grow(region, size_bytes);
}

bool store_give_up(void);

// The same, but if there is no room it stops the session.
static inline bool store_reserve(enum hs_region region, size_t size_bytes) {
    return store_try_reserve(region, size_bytes) || store_give_up();
}

// See heap/interruption.h.
void store_mend(void);

// A ring never moves. Under the ledger's lock.
struct hs_ring *store_add_ring(void);

// Gives an empty file this header, and the room for `store_copy_region`.
bool store_copy_header(int to_file, const struct hs_header *header);
// The region's first bytes go from the state file to the same places in the other.
bool store_copy_region(int to_file, int state_file, enum hs_region region, size_t size_bytes);

// Children do not inherit the mappings, except one forked by a signal handler that interrupted the core.
// That one returns into the core, so it gets a private copy.
void store_before_interrupting_fork(void);
void store_after_interrupting_fork(bool in_child);
