// Finds a CPython in the process, and follows it from its start to its end. The core does not link against it.
#pragma once

#include "base/arch/arch.h"
#include "base/loader.h"
#include "cpython/layouts.h"
#include "stacks/python.h"

#define FIELD(type, object, offset) (*(type *)((char *)(object) + (offset)))
// For the offsets that layouts.h lists under objects.
#define OBJECT_FIELD(type, object, offset) FIELD(type, object, (offset) + python.layout.header_extra_bytes)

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
    bool uses_tracemalloc; // its blocks come from tracemalloc/, by choice or because it has no known layout
    bool is_program;  // the process ends with it
    uintptr_t main_function;

    void *(*this_thread_state)(void); // the one that the thread made, even if it has handed that to another
    void *(*attached_state)(void), *(*main_interpreter)(void);
    void *(*first_thread_state)(void *interpreter), *(*next_thread_state)(void *state);
    void (*stop_the_world)(void *interpreter), (*start_the_world)(void *interpreter); // free-threaded builds only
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
// A symbol of the interpreter, or NULL. It may allocate.
void *python_find(const char *name);

HOT const char *python_top_frame(const void *thread_state) {
    const struct layout *layout = &python.layout;
    const void *holder = layout->thread_cframe ? FIELD(void *, thread_state, layout->thread_cframe) : thread_state;
    return holder ? FIELD(char *, holder, layout->top_frame) : NULL;
}

// These are for a host that starts in a running interpreter, and do nothing without one.
// Hooks that others have since wrapped stay in place, and serve the next session.

// From any thread, with or without the GIL. It cancels a removal that is still waiting.
void python_install_hooks(void);
// From an attached thread that is not in a hook.
void python_remove_hooks(void);
// From anywhere; it takes effect at Python's next allocation. Other free threads keep their free lists closed.
void python_remove_hooks_soon(void);

// Hooks an interpreter as soon as it can be. False until its frames may be read. The caller is in the core.
bool python_wake(void);
