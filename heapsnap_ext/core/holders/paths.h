// The tree of paths from the roots to the blocks. Blocks that are reached by the same steps share a path.
#pragma once

#include "holders/nodes.h"

struct step {
    enum hs_step kind;
    uintptr_t name; // a str, a C string for a member, or an hs_scan_path's place; an address for a library
};

struct holder_path {
    uintptr_t name;
    uint32_t parent;
    uint16_t type;
    uint8_t kind, depth : 7;
    uint8_t is_librarys : 1; // as its root is
    uint32_t stands_for; // itself; or an ancestor with the same step, so that a list or a tree is one step
    uint32_t named_part; // itself, or the last ancestor that is reached from a root by names alone
    uint32_t count, shared_with;
    uint32_t number; // in the result
    uint64_t size_bytes, shared_bytes;
};

extern struct holder_path *paths; // from 1
extern uint32_t path_count;

void paths_init(void);
// `parent` is 0 for a root. Past the limits on depth and number, the parent itself.
uint32_t path_after(uint32_t parent, struct step step, uint16_t type);
// Whether `inner` is `outer` or lies below it.
bool path_is_within(uint32_t inner, uint32_t outer);

HOT uint32_t root_path(enum hs_step kind, uintptr_t name) { return path_after(0, (struct step){kind, name}, 0); }
