// A plan says how to patch one module's allocators. heapsnap/allocators/stubs.py writes it.
#pragma once

#include "base/system.h"

enum role { ROLE_FREES, ROLE_CLEARS, ROLE_RESIZES, ROLE_RESIZES_IN_PLACE, ROLE_ALLOCATES, ROLE_COPIES_TEXT };

enum trait {
    KEEPS_REGISTERS = 1, // its callers may rely on vector registers, or pass arguments in them or on the stack
    IS_POOL = 2,         // its blocks may lie within others; see heap/pools.h
    IS_STANDARD = 4,     // the hooks for malloc and operator new may stand in front of it
};

enum fixup_kind { FIXUP_NONE, FIXUP_RELATIVE_32, FIXUP_RELATIVE_26, FIXUP_ABSOLUTE_64 };
enum { NO_ARGUMENT = 255, MOST_ENTRIES = 336 };

#define ENTRY_MAGIC 0x317972746e657368ULL // "hsentry1"

// One patched function. A copy lies near the module, and never changes once the function jumps to its code.
struct entry {
    uint64_t magic;
    void (*hook)(void);
    const struct entry *self;
    const void *original; // does what the function did
    uintptr_t site;       // where the jump goes in. In a plan it lacks the module's bias.
    uint8_t block, size, count, out, pool; // which argument each is
    uint8_t role, traits, allocator, domain;
    uint8_t replaced_bytes, hook_at, original_at; // the last two are offsets in `code`
    uint8_t site_at;                              // from the start of the function
    struct fixup {
        uint8_t kind, at;
    } fixups[4];
    uint8_t replaced[27];
    uint8_t code[96];  // as if the entry lay at the module's address 0, until the fixups are applied
    uintptr_t visitor; // mi_heap_visit_blocks, or 0. In a plan it lacks the bias too.
};

struct plan {
    uint64_t checksum; // of the rest; only in the cache
    uint32_t entry_count;
    uint32_t named_allocators; // a bit for each --allocator that the module has
    char refusals[496];                 // why allocators were left alone; empty if none was
    struct entry entries[MOST_ENTRIES]; // functions that free come first
};

_Static_assert(sizeof(struct entry) == 192 && offsetof(struct plan, entries) == 512, "as in stubs.py");

static inline size_t plan_bytes(const struct plan *plan) {
    return offsetof(struct plan, entries) + plan->entry_count * sizeof(struct entry);
}
