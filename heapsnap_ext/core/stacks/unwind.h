// Walks a native stack, reusing the outer part of the thread's previous walk.
#pragma once

#include "base/arch/arch.h"
#include "stacks/cfi.h"
#include "stacks/numbering.h"

// The walk reads other functions' frames on purpose.
#define READS_ANY_FRAME __attribute__((no_sanitize("address", "thread")))

// Inlined, such a function would be checked as its caller is.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE_UNLESS_SANITIZED static inline
#else
#define INLINE_UNLESS_SANITIZED HOT
#endif

enum { READABLE_PAGES = 64 };

struct native_level {
    uintptr_t pc, sp, fp;
    union rule rule;
    uint32_t check_count; // the checks that prove this level's callers unchanged
    uint32_t path_length; // with this level's frame
    bool needs_fp;        // its callers are found through this value of fp
};

// A word of the stack that the walk depended on.
struct stack_check {
    const uintptr_t *address;
    uintptr_t value;
};

// A walk of a very deep stack stops at twice the levels that are needed. It is reused, cut as it is, for as long as
// the stack then has from one to three times those levels.
enum { WALKED_SHARE = 2, KEPT_SHARE = 3 };

HOT bool is_reusable_length(uint32_t count, uint32_t needed_count, bool is_cut) {
    return count <= KEPT_SHARE * needed_count && (count >= needed_count || !is_cut);
}

struct native_walker {
    struct native_level *levels; // outermost first
    struct native_level *fresh;  // innermost first: scratch for the levels that differ from the previous walk's
    struct stack_check *checks;
    uint32_t level_count, reusable_count, needed_count, generation;
    bool is_cut;
    struct path path;
    uintptr_t readable_pages[READABLE_PAGES];
};

size_t native_walker_bytes(uint32_t needed_count);
void native_walker_init(struct native_walker *walker, void *memory, uint32_t needed_count);
// For a walker that passes to another thread.
void native_walker_forget(struct native_walker *walker);
// Leaves the stack in `levels` and `path`.
void native_walk(struct native_walker *walker, const struct caller *caller);
