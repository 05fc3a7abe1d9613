// Gives each distinct list of frames a number.
#pragma once

#include "base/system.h"
#include "state/layout.h"

struct path_hash {
    uint64_t key, check;
};

// A list of frames, outermost first, that remembers how much of it is as it was when it was last numbered.
// Consecutive stacks differ in a few inner frames, so only those are hashed and stored.
struct path {
    uint32_t *frames;
    struct path_hash *hashes; // hashes[n] covers n frames
    uint32_t length, unchanged, numbered_length, stack;
    uint32_t base, base_shared; // a stack whose record has so many of the numbered frames
};

static inline size_t path_bytes(size_t capacity) {
    return (capacity + 1) * (sizeof(struct path_hash) + sizeof(uint64_t));
}

static inline void path_init(struct path *path, void *memory, size_t capacity) {
    *path = (struct path){.hashes = memory, .frames = (uint32_t *)((struct path_hash *)memory + capacity + 1)};
}

HOT void path_push(struct path *path, uint32_t frame) {
    if (path->length < path->unchanged && path->frames[path->length] != frame)
        path->unchanged = path->length;
    path->frames[path->length++] = frame;
}

uint32_t stack_of_changed_path(struct path *path);

// Paths that are longer than the depth get the same number if their innermost frames are the same.
HOT uint32_t stack_of_path(struct path *path) {
    if (path->length == path->numbered_length && path->unchanged == path->length && path->stack)
        return path->stack;
    return stack_of_changed_path(path);
}
