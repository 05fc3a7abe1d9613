// See exclusion.h. The raw allocator's hooks, and those for tracked blocks, may be called without the GIL.
#include "cpython/interpreter.h"
#include "cpython/tracemalloc/exclusion.h"

#include "base/patching.h"
#include "cpython/tracemalloc/bootstrap.h"
#include "cpython/tracemalloc/stable_api.h"
#include "cpython/tracemalloc/traces.h"
#include "heap/record.h"

enum { DOMAIN_COUNT = 3, LOWER_RAW = 0, OWN_TRACES = 0, BYTES_PER_CALL = 32 };

static struct python_allocator originals[2 * DOMAIN_COUNT];
static uint64_t moved_bytes; // since the last poll; threads may lose each other's additions

// When an object comes from a free list, tracemalloc may store a new traceback outside the upper layer. It takes that
// from the lower one, and then calls malloc for an entry of its table and perhaps for more buckets.
enum { MOST_TABLE_BLOCKS = 2 };
static const struct this_thread *table_writer;
static int table_blocks_left;

bool exclusion_is_table_block(const struct caller *caller) {
    return LOAD(table_writer) == &this_thread && span_holds(python.span, caller->pc) &&
           __atomic_fetch_sub(&table_blocks_left, 1, __ATOMIC_RELAXED) > 0;
}

HOT bool enter(void) {
    bool was_inside = this_thread.inside;
    this_thread.inside = true;
    return was_inside;
}

HOT void *leave(bool was_inside, void *block, size_t size_bytes) {
    if (!was_inside) {
        if (LOAD(table_writer) == &this_thread)
            STORE(table_writer, NULL);
        if (block && size_bytes >= LARGE_BYTES)
            traces_add_large((uintptr_t)block, size_bytes);
        STORE(moved_bytes, LOAD(moved_bytes) + size_bytes + BYTES_PER_CALL);
        if (LOAD(moved_bytes) >= LARGE_BYTES && !this_thread.busy && bootstrap_request_poll())
            STORE(moved_bytes, 0);
    }
    this_thread.inside = was_inside;
    return block;
}

static void *allocate(int index, void *context, size_t size) {
    bool was_inside = enter();
    void *block = leave(was_inside, originals[index].malloc(context, size), size);
    if (index == LOWER_RAW && !was_inside) {
        STORE(table_blocks_left, MOST_TABLE_BLOCKS);
        STORE(table_writer, &this_thread);
    }
    return block;
}

static void *resize(const struct python_allocator *original, void *context, void *block, size_t size) {
    bool was_inside = enter();
    traces_drop_large((uintptr_t)block);
    return leave(was_inside, original->realloc(context, block, size), size);
}

static void release(const struct python_allocator *original, void *context, void *block) {
    bool was_inside = enter();
    traces_drop_large((uintptr_t)block);
    original->free(context, block);
    leave(was_inside, NULL, 0);
}

#define HOOKS(index)                                                                                                   \
    static void *malloc_##index(void *context, size_t size) { return allocate(index, context, size); }                 \
    static void *calloc_##index(void *context, size_t count, size_t size) {                                            \
        bool was_inside = enter();                                                                                     \
        return leave(was_inside, originals[index].calloc(context, count, size), count * size);                         \
    }                                                                                                                  \
    static void *realloc_##index(void *context, void *block, size_t size) {                                            \
        return resize(&originals[index], context, block, size);                                                        \
    }                                                                                                                  \
    static void free_##index(void *context, void *block) { release(&originals[index], context, block); }

HOOKS(0) HOOKS(1) HOOKS(2) HOOKS(3) HOOKS(4) HOOKS(5)
#define ALLOCATOR(index) {NULL, malloc_##index, calloc_##index, realloc_##index, free_##index}
static const struct python_allocator ALLOCATORS[] = {ALLOCATOR(0), ALLOCATOR(1), ALLOCATOR(2),
                                                     ALLOCATOR(3), ALLOCATOR(4), ALLOCATOR(5)};

void exclusion_allocators(enum exclusion_layer layer) {
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        int index = layer * DOMAIN_COUNT + domain;
        struct python_allocator current, hooks = ALLOCATORS[index];
        python.get_allocator(domain, &current);
        // Any hook but tracemalloc's may lead to this layer already.
        if (layer == ABOVE_TRACEMALLOC && !span_holds(python.span, (uintptr_t)current.malloc))
            continue;
        originals[index] = current;
        hooks.context = current.context;
        python.set_allocator(domain, &hooks);
    }
}

// The block may have come from malloc, or from one of Python's allocators.
static int track(unsigned domain, uintptr_t address, size_t size_bytes) {
    bool was_inside = enter();
    int error = api.PyTraceMalloc_Track(domain, address, size_bytes);
    if (!error) {
        record_free(DOMAIN_MALLOC, (void *)address);
        if (domain != OWN_TRACES)
            api.PyTraceMalloc_Untrack(OWN_TRACES, address);
    }
    leave(was_inside, error ? NULL : (void *)address, size_bytes);
    return error;
}

static int untrack(unsigned domain, uintptr_t address) {
    traces_drop_large(address);
    return api.PyTraceMalloc_Untrack(domain, address);
}

// Preloading cannot stand in front of an interpreter that is part of the executable.
void exclusion_tracked_blocks(void) {
    struct redirection redirections[] = {{"PyTraceMalloc_Track", track, api.PyTraceMalloc_Track, true},
                                         {"PyTraceMalloc_Untrack", untrack, api.PyTraceMalloc_Untrack, true}};
    bool was_inside = enter();
    patching_apply(redirections, COUNT_OF(redirections));
    this_thread.inside = was_inside;
}
