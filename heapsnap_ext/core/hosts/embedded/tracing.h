// The host for the Python API: runs sessions within an interpreter that loaded the core as an extension module.
// The caller is attached, and holds the API's lock.
#pragma once

#include <stddef.h>

#include "state/layout.h"

enum tracing_outcome { TRACING_STARTED, TRACING_UNKNOWN_PYTHON, TRACING_NO_ROOM, TRACING_NOT_PATCHED };
enum tracing_scope {
    TRACING_ALL_THREADS,
    TRACING_ONE_THREAD,  // the one that starts it; frees count in any thread
    TRACING_COUNTS_ONLY, // all threads, and no stacks
};

// An empty file in memory, or the negated error number. Pythons built for old systems lack os.memfd_create.
int tracing_new_file(void);
// `file` is empty, and stays the caller's. It must stay open until the stop.
enum tracing_outcome tracing_start(const struct hs_config *config, int file, enum tracing_scope scope);
// A forked child may find the loader's lock held for ever, so there the hooks for malloc stay, and only forward.
void tracing_stop(bool is_forked);
void tracing_count_only(void);
// While a thread's steps add up to more than 0, its new blocks are not recorded.
void tracing_pause_thread(int step);

// The ledger at one instant.
struct tracing_tally {
    struct hs_totals totals, peak;
    struct hs_readings readings;
    struct hs_amount live, allocated; // of all stacks
    int64_t start_ns;
    bool is_copied, has_lost_blocks;
    bool has_caveats; // that may hide blocks
    size_t row_count; // of stacks that have live blocks
};

// What else is to happen at that instant.
struct tracing_wishes {
    const char *label; // of a named snapshot, or NULL
    size_t label_bytes;
    // Columns for the first `row_limit` stacks that have live blocks.
    uint32_t *stacks;
    long long *sizes, *counts;
    size_t row_limit;
    int copy_file; // -1, or an empty file that gets the state without its definitions
};

// False if the session has stopped.
bool tracing_take_tally(struct tracing_tally *tally, const struct tracing_wishes *wishes);
uint32_t tracing_stack_count(void);
bool tracing_reset_peak(void);
// Adds a scan for holders to the definitions.
void tracing_scan(void);
