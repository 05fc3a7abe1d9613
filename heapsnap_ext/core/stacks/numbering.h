// Gives each distinct list of frames a number.
#pragma once

#include "base/system.h"
#include "state/layout.h"

struct path_hash {
    uint64_t key, check;
};

// A list of frames, outermost first, that is refilled for one stack after another. Consecutive stacks mostly differ in
// a few inner frames, so only those are hashed and logged.
struct path {
    uint32_t *frames;
    struct path_hash *hashes; // hashes[n] covers n frames
    uint32_t length;
    uint32_t stack, numbered_length; // what it held when it was last numbered
    uint32_t unchanged;              // so many outer frames are as they were then
    uint32_t logged_stacks;
    uint32_t log_number;             // what the log calls this path; 0 until one of its stacks is logged
    uint32_t logged;                 // so many outer frames are those of its last logged stack
};

static inline size_t path_bytes(size_t capacity) {
    return (capacity + 1) * (sizeof(struct path_hash) + sizeof(uint64_t));
}

static inline void path_init(struct path *path, void *memory, size_t capacity) {
    *path = (struct path){.hashes = memory, .frames = (uint32_t *)((struct path_hash *)memory + capacity + 1)};
}

// The next stack is hashed and logged whole.
static inline void path_forget(struct path *path) { path->length = path->stack = path->unchanged = path->logged = 0; }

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

// A new number for the stack in a thread with this label; HS_STACK_CUT past the limit. Under the definitions' lock.
uint32_t log_twin(uint32_t stack, uint32_t thread_label);
