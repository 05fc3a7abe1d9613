// Finds a CPython in the process, and follows it from its start to its end. The core does not link against it.
#pragma once

#include "base/arch/arch.h"
#include "base/loader.h"
#include "cpython/layouts.h"
#include "stacks/python.h"

#define FIELD(type, object, offset) (*(type *)((char *)(object) + (offset)))

// PyMemAllocatorEx.
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

// PyObjectArenaAllocator.
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};

// Written before the interpreter runs Python code.
struct python {
    struct layout layout;
    struct span span; // of the module that holds the interpreter
    bool is_unknown;  // there is one, but of a version or build that the core cannot read
    bool is_program;  // the process ends with it
    uintptr_t main_function;

    void *(*this_thread_state)(void), *(*main_interpreter)(void);
    void (*get_allocator)(int domain, struct python_allocator *),
        (*set_allocator)(int domain, struct python_allocator *);
    void (*get_arena_allocator)(struct arena_allocator *), (*set_arena_allocator)(struct arena_allocator *);
    const char *(*allocator_name)(void);
    void *(*make_float)(double);
    void (*drop_reference)(void *), (*releasers[3])(void *);
    void *code_type, *list_type, *dict_type, *slice_type, *context_type;
};

extern struct python python;

void python_init(void);

// For a host that starts in a running interpreter. The caller holds the GIL.
// Hooks that others have since wrapped stay in place, and serve the next session.
void python_install_hooks(void);
void python_remove_hooks(void);

// The thread's state, or NULL if it has none that is safe to read. The caller is in the core.
void *python_wake(void);
HOT void *python_thread_state(void) {
    return LIKELY(LOAD(python_status.state) == PYTHON_RUNNING) ? python.this_thread_state() : python_wake();
}
