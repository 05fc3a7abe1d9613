// The frozen copy: a child that has the program's memory and none of its threads, files or signals.
//
// All of this folder but scans.c, children.c and other_threads.c runs there. It may read anything and crash anywhere,
// but it may not call malloc or take a lock, which a thread that was not copied could hold.
#pragma once

#include "base/loader.h"
#include "holders/result.h"

enum { MOST_RESULT_BYTES = 15 << 20, MOST_REGIONS = 1 << 18, MOST_HELD_THREADS = 1 << 14, MOST_ARENAS = 1 << 14 };
enum { MOST_REGISTER_WORDS = 40 * MOST_HELD_THREADS };

// What the program hands to its copy. Both map it, and no scan takes it for the program's memory.
struct workspace {
    uintptr_t stack_pointer;   // of the thread that made the copy, below its saved registers
    uintptr_t main_descriptor; // the main thread's pthread_t, or 0
    int32_t tid;
    uint64_t most_blocks, rss_bytes;
    bool has_python;
    bool misses_blocks;      // the program may have blocks that the block map lacks
    bool counts_older;       // Python objects that the block map lacks are counted all the same
    uint32_t register_count; // of the other threads, if they were stopped
    uintptr_t registers[MOST_REGISTER_WORDS];
    uint32_t arena_count; // of what allocators have mapped
    struct span arenas[MOST_ARENAS];
    struct stopper { // see other_threads.h
        int32_t pid, program_pid;
        uint32_t stage;
        struct held_thread {
            int32_t tid, signal;
        } held[MOST_HELD_THREADS];
        _Alignas(64) char stack[64 << 10];
    } stopper;
    struct region_of_memory {
        struct span span;
        bool may_hold_pointers, is_malloc_heap, is_main_stack, follows_guard;
    } regions[MOST_REGIONS];
    _Alignas(64) char stack[1 << 20];
    struct hs_scan result; // the copy writes its outcome last
    char result_rest[MOST_RESULT_BYTES];
};

extern struct workspace *workspace; // set only in the copy

// Makes this process a frozen copy. All signals are blocked.
void frozen_begin(struct workspace *shared);
_Noreturn void frozen_end(enum hs_scan_outcome outcome);

// Zeroed memory that is never given back. If there is none, the scan ends.
void *frozen_allocate(size_t count, size_t item_bytes);

// Says that all of it will be written, which saves a fault for each page.
void frozen_expect_full(void *memory, size_t size_bytes);

// The copy ends if this stays the same while it is blocked for a second, or computes for several.
extern volatile uint64_t frozen_progress;

// Calls a function, and returns false if it crashed. Calls may nest.
bool frozen_try(void (*function)(void *), void *argument);
