// Finds a CPython in the process, and follows it from its start to its end. The core does not link against it.
#pragma once

#include "../arch/arch.h"
#include "../loader.h"
#include "layouts.h"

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

// Written before the interpreter runs Python code, except `state`. Beside tracemalloc, that stays PYTHON_DORMANT.
struct python {
    enum { PYTHON_ABSENT, PYTHON_DORMANT, PYTHON_RUNNING } state; // any thread that is in the core
    struct layout layout;
    struct span span; // of the module that holds the interpreter
    bool is_unknown;  // there is one, but of a version or build that the core cannot read
    bool is_program;  // the process ends with it
    uintptr_t main_function;

    void *(*this_thread_state)(void), *(*main_interpreter)(void);
    int (*is_finalizing)(void);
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

// The rest need the caller to be in the core.
struct thread;
// Finds an interpreter that came with dlopen. The caller holds no lock.
void python_notice_module(const struct loaded_module *module);
uint32_t python_capture_stack(struct thread *thread, const struct caller *caller);
bool python_finish(void);

// Whether the profile has just ended, because the interpreter is about to clear its modules.
HOT bool python_has_ended(void) {
    return LOAD(python.state) == PYTHON_RUNNING && UNLIKELY(python.is_finalizing()) && python_finish();
}

// The thread's state, or NULL if it has none that is safe to read.
void *python_wake(void);
HOT void *python_thread_state(void) {
    return LIKELY(LOAD(python.state) == PYTHON_RUNNING) ? python.this_thread_state() : python_wake();
}
