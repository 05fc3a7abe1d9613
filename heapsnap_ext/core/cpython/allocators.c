// See allocators.h. The hooks are called by attached threads, and may not run Python code.
#include "cpython/allocators.h"

#include <string.h>

#include "cpython/free_lists.h"
#include "cpython/interpreter.h"
#include "heap/record.h"
#include "heap/sampling.h"

enum { MEMORY = 1, OBJECTS = 2 }; // PyMemAllocatorDomain
enum { MOST_POOLED_BYTES = 512, LEAST_ARENA_BYTES = 256 << 10 };

// Written by the one thread that installs or removes the hooks.
static struct python_allocator originals[OBJECTS + 1];
static struct arena_allocator original_arenas;
static bool is_installed[OBJECTS + 1], are_arenas_installed;
// Blocks above this size reach the hook for malloc as they are, and are left to it.
static size_t most_own_bytes;
static bool is_pymalloc;

HOT bool is_left_to_malloc(size_t size) { return size > most_own_bytes; }

// Other allocators may call malloc for any size, which must not be sampled a second time.
HOT bool passes(size_t size) {
    return is_left_to_malloc(size) || UNLIKELY(this_thread.inside) || (is_pymalloc && passes_unsampled(size));
}

HOT void *record(void *block, size_t size, const struct caller *caller) {
    this_thread.inside = false;
    record_allocation(DOMAIN_PYTHON, block, size, caller);
    return block;
}

RECORDING void *recorded_allocate(void *context, size_t size, const struct python_allocator *original) {
    this_thread.inside = true;
    return record(original->malloc(context, size), size, CALLER);
}

HOT void *allocate(const struct python_allocator *original, void *context, size_t size) {
    free_lists_keep_empty();
    return passes(size) ? original->malloc(context, size) : recorded_allocate(context, size, original);
}

// CPython has checked the product.
static void *allocate_zeroed(const struct python_allocator *original, void *context, size_t count, size_t size,
                             const struct caller *caller) {
    if (passes(count * size))
        return original->calloc(context, count, size);
    this_thread.inside = true;
    return record(original->calloc(context, count, size), count * size, caller);
}

static void *resize(const struct python_allocator *original, void *context, void *old_block, size_t size,
                    const struct caller *caller) {
    if (!old_block)
        return allocate(original, context, size);
    struct old_block old;
    record_before_resize(&old, DOMAIN_PYTHON, old_block);
    if (!old.block.stack && most_own_bytes != SIZE_MAX)
        record_before_resize(&old, DOMAIN_MALLOC, old_block);
    bool was_inside = this_thread.inside;
    this_thread.inside = true;
    void *block = original->realloc(context, old_block, size);
    this_thread.inside = was_inside;
    record_after_resize(&old, is_left_to_malloc(size) ? DOMAIN_MALLOC : DOMAIN_PYTHON, block, size, false, caller);
    return block;
}

__attribute__((noinline)) static void record_and_release(const struct python_allocator *original, void *context,
                                                         void *block) {
    record_free(DOMAIN_PYTHON, block);
    original->free(context, block);
}

HOT void release(const struct python_allocator *original, void *context, void *block) {
    if (!block || is_unsampled(block))
        original->free(context, block);
    else
        record_and_release(original, context, block);
}

// The context stays the original's, so a thread that reads the allocator while it changes gets a working pair.
#define HOOKS(domain)                                                                                                  \
    static void *domain##_malloc(void *context, size_t size) {                                                         \
        return allocate(&originals[domain], context, size);                                                            \
    }                                                                                                                  \
    static void *domain##_calloc(void *context, size_t count, size_t size) {                                           \
        return allocate_zeroed(&originals[domain], context, count, size, CALLER);                                      \
    }                                                                                                                  \
    static void *domain##_realloc(void *context, void *block, size_t size) {                                           \
        return resize(&originals[domain], context, block, size, CALLER);                                               \
    }                                                                                                                  \
    static void domain##_free(void *context, void *block) { release(&originals[domain], context, block); }

HOOKS(MEMORY)
HOOKS(OBJECTS)

static const struct python_allocator HOOKS[] = {
    [MEMORY] = {NULL, MEMORY_malloc, MEMORY_calloc, MEMORY_realloc, MEMORY_free},
    [OBJECTS] = {NULL, OBJECTS_malloc, OBJECTS_calloc, OBJECTS_realloc, OBJECTS_free},
};

// pymalloc's arenas are not the program's own mappings. Smaller pieces hold Python's frames, and are.
static void *allocate_arena(void *context, size_t size) {
    bool was_inside = this_thread.inside;
    this_thread.inside |= size >= LEAST_ARENA_BYTES;
    void *arena = original_arenas.allocate(context, size);
    this_thread.inside = was_inside;
    return arena;
}

// tracemalloc.stop() puts back the allocators that it found, which would drop any hook above them. So while it traces,
// the hooks come and go beneath it, in the copy that is its context. NULL if tracemalloc is not on top.
static struct python_allocator *beneath_tracemalloc(int domain) {
    struct python_allocator top;
    python.get_allocator(domain, &top);
    bool is_built_in =
        span_holds(python.span, (uintptr_t)top.malloc) && span_holds(python.span, (uintptr_t)top.context);
    // The debug hooks are built in too. Their context starts with the domain's letter.
    return is_built_in && *(uintptr_t *)top.context != (domain == MEMORY ? 'm' : 'o') ? top.context : NULL;
}

static struct python_allocator current_allocator(int domain) {
    struct python_allocator top, *beneath = beneath_tracemalloc(domain);
    python.get_allocator(domain, &top);
    return beneath ? *beneath : top;
}

static void replace_allocator(int domain, struct python_allocator allocator) {
    struct python_allocator *beneath = beneath_tracemalloc(domain);
    if (beneath)
        *beneath = allocator;
    else
        python.set_allocator(domain, &allocator);
}

void allocators_install(void) {
    if (!is_installed[MEMORY] && !is_installed[OBJECTS]) {
        const char *name = python.allocator_name ? python.allocator_name() : NULL;
        is_pymalloc = name && !strcmp(name, "pymalloc");
        most_own_bytes = is_pymalloc ? MOST_POOLED_BYTES : name && !strcmp(name, "malloc") ? 0 : SIZE_MAX;
    }
    for (int domain = MEMORY; domain <= OBJECTS; domain++) {
        if (is_installed[domain])
            continue;
        originals[domain] = current_allocator(domain);
        struct python_allocator hooks = HOOKS[domain];
        hooks.context = originals[domain].context;
        replace_allocator(domain, hooks);
        is_installed[domain] = true;
    }
    if (!are_arenas_installed) {
        python.get_arena_allocator(&original_arenas);
        python.set_arena_allocator(
            &(struct arena_allocator){original_arenas.context, allocate_arena, original_arenas.free});
        are_arenas_installed = true;
    }
}

void allocators_forget_lost(void) {
    for (int domain = MEMORY; domain <= OBJECTS; domain++) {
        struct python_allocator current;
        python.get_allocator(domain, &current);
        is_installed[domain] &= !span_holds(python.span, (uintptr_t)current.malloc);
    }
    struct arena_allocator arenas;
    python.get_arena_allocator(&arenas);
    are_arenas_installed &= !span_holds(python.span, (uintptr_t)arenas.allocate);
}

void allocators_remove(void) {
    for (int domain = MEMORY; domain <= OBJECTS; domain++) {
        if (current_allocator(domain).malloc == HOOKS[domain].malloc) {
            replace_allocator(domain, originals[domain]);
            is_installed[domain] = false;
        }
    }
}
