// See exclusion.h. The raw allocator's hooks, and those for tracked blocks, may be called without the GIL.
//
//     Python code -> upper hooks -> tracemalloc -> lower hooks -> CPython's allocators -> malloc
//
// Both layers mark the thread as inside an allocator, so the hook for malloc lets its blocks pass. The outermost hook
// also watches large blocks come and go, and asks for a poll of the traces when enough bytes have moved.
#include "cpython/tracemalloc/exclusion.h"

#include "base/patching.h"
#include "cpython/interpreter.h"
#include "cpython/tracemalloc/bootstrap.h"
#include "cpython/tracemalloc/stable_api.h"
#include "cpython/tracemalloc/traces.h"
#include "heap/record.h"

// A hook's index is `layer * DOMAIN_COUNT + domain`, and the raw domain is the first.
enum { DOMAIN_COUNT = 3, LOWER_RAW_HOOK = 0 };
enum { PYTHON_TRACE_DOMAIN = 0 }; // where tracemalloc files the blocks of CPython's allocators
enum { BYTES_PER_CALL = 32 };     // what each call counts for, since a free has no size

static struct python_allocator originals[2 * DOMAIN_COUNT];
static uint64_t moved_bytes; // since the last poll; threads may lose each other's additions

// When CPython recycles an object, it tells tracemalloc directly, so the upper hooks are not passed. To store a new
// traceback, tracemalloc then calls the lower raw hook, and next calls malloc itself: once for an entry of its table,
// and once more if the table grows. So after such a call, that thread's next two mallocs from the interpreter are
// taken for tracemalloc's own, unless another hook is called first.
enum { MOST_TABLE_BLOCKS = 2 };
static const struct this_thread *thread_storing_traceback; // any thread writes these two
static int table_blocks_left;

bool exclusion_is_table_block(const struct caller *caller) {
    return LOAD(thread_storing_traceback) == &this_thread && span_holds(python.span, caller->pc) &&
           __atomic_fetch_sub(&table_blocks_left, 1, __ATOMIC_RELAXED) > 0;
}

// Returns whether another hook has the thread marked already.
HOT bool enter_hook(void) {
    bool is_nested = this_thread.inside;
    this_thread.inside = true;
    return is_nested;
}

HOT void count_toward_poll(size_t size_bytes) {
    STORE(moved_bytes, LOAD(moved_bytes) + size_bytes + BYTES_PER_CALL);
    if (LOAD(moved_bytes) >= LARGE_BYTES && !this_thread.busy && bootstrap_request_poll())
        STORE(moved_bytes, 0);
}

// Returns the block, which is NULL after a free or a failure.
HOT void *leave_hook(bool is_nested, void *block, size_t size_bytes) {
    if (is_nested)
        return block;
    if (LOAD(thread_storing_traceback) == &this_thread)
        STORE(thread_storing_traceback, NULL);
    if (block && size_bytes >= LARGE_BYTES)
        traces_add_large((uintptr_t)block, size_bytes);
    count_toward_poll(size_bytes);
    this_thread.inside = false;
    return block;
}

static void *allocate(int index, void *context, size_t size) {
    bool is_nested = enter_hook();
    void *block = leave_hook(is_nested, originals[index].malloc(context, size), size);
    if (index == LOWER_RAW_HOOK && !is_nested) {
        STORE(table_blocks_left, MOST_TABLE_BLOCKS);
        STORE(thread_storing_traceback, &this_thread);
    }
    return block;
}

static void *resize(const struct python_allocator *original, void *context, void *block, size_t size) {
    bool is_nested = enter_hook();
    traces_drop_large((uintptr_t)block);
    return leave_hook(is_nested, original->realloc(context, block, size), size);
}

static void release(const struct python_allocator *original, void *context, void *block) {
    bool is_nested = enter_hook();
    traces_drop_large((uintptr_t)block);
    original->free(context, block);
    leave_hook(is_nested, NULL, 0);
}

#define HOOKS(index)                                                                                                   \
    static void *malloc_##index(void *context, size_t size) { return allocate(index, context, size); }                 \
    static void *calloc_##index(void *context, size_t count, size_t size) {                                            \
        bool is_nested = enter_hook();                                                                                 \
        return leave_hook(is_nested, originals[index].calloc(context, count, size), count * size);                     \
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
        // If another library's hook is on top, it may call the upper layer already, and wrapping it would loop.
        if (layer == ABOVE_TRACEMALLOC && !span_holds(python.span, (uintptr_t)current.malloc))
            continue;
        originals[index] = current;
        hooks.context = current.context;
        python.set_allocator(domain, &hooks);
    }
}

// An extension reports a block that it has just allocated. From now on that trace stands for it, so the record that
// its allocator made is dropped: ours if it was malloc, or tracemalloc's if it was one of CPython's.
static int track(unsigned domain, uintptr_t address, size_t size_bytes) {
    bool is_nested = enter_hook();
    int error = api.PyTraceMalloc_Track(domain, address, size_bytes);
    if (!error) {
        record_free(DOMAIN_MALLOC, (void *)address);
        if (domain != PYTHON_TRACE_DOMAIN)
            api.PyTraceMalloc_Untrack(PYTHON_TRACE_DOMAIN, address);
    }
    leave_hook(is_nested, error ? NULL : (void *)address, size_bytes);
    return error;
}

static int untrack(unsigned domain, uintptr_t address) {
    traces_drop_large(address);
    return api.PyTraceMalloc_Untrack(domain, address);
}

// These are patched, since a preloaded definition loses to one in the executable, where the interpreter often is.
void exclusion_tracked_blocks(void) {
    struct redirection redirections[] = {{"PyTraceMalloc_Track", track, api.PyTraceMalloc_Track, true},
                                         {"PyTraceMalloc_Untrack", untrack, api.PyTraceMalloc_Untrack, true}};
    bool is_nested = enter_hook();
    patching_apply(redirections, COUNT_OF(redirections));
    this_thread.inside = is_nested;
}
