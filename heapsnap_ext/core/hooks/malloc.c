// The hooks for malloc and its kin; see malloc.h.
#include "hooks/malloc.h"

#include <errno.h>

static size_t product_or_most(size_t count, size_t size) {
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

RECORDING void *recorded_malloc(size_t size) {
    this_thread.inside = true;
    return record_malloc(WITH_ROOM(size, allocator.malloc(size)), size, CALLER);
}

RECORDING void *recorded_calloc(size_t count, size_t size) {
    this_thread.inside = true;
    size_t size_bytes = product_or_most(count, size);
    return record_malloc(WITH_ROOM(size_bytes, allocator.calloc(count, size)), size_bytes, CALLER);
}

EXPORTED void *malloc(size_t size) { return passes(size) ? allocator.malloc(size) : recorded_malloc(size); }

EXPORTED void *calloc(size_t count, size_t size) {
    return passes(product_or_most(count, size)) ? allocator.calloc(count, size) : recorded_calloc(count, size);
}

// One copy of the recording for the rarer functions.
__attribute__((noinline)) static void *allocate_aligned(void *(*function)(size_t, size_t), size_t alignment,
                                                        size_t size, size_t counted_bytes,
                                                        const struct caller *caller) {
    if (passes(counted_bytes))
        return function(alignment, size);
    this_thread.inside = true;
    return record_malloc(WITH_ROOM(counted_bytes, function(alignment, size)), counted_bytes, caller);
}

static void *call_valloc(size_t unused, size_t size) { return allocator.valloc(size); }
static void *call_pvalloc(size_t unused, size_t size) { return allocator.pvalloc(size); }

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return allocate_aligned(allocator.aligned_alloc, alignment, size, size, CALLER);
}

EXPORTED void *memalign(size_t alignment, size_t size) {
    return allocate_aligned(allocator.memalign, alignment, size, size, CALLER);
}

EXPORTED void *valloc(size_t size) { return allocate_aligned(call_valloc, 0, size, size, CALLER); }

EXPORTED void *pvalloc(size_t size) {
    return allocate_aligned(call_pvalloc, 0, size, whole_pages(size) < size ? size : whole_pages(size), CALLER);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    if (passes(size))
        return allocator.posix_memalign(block, alignment, size);
    this_thread.inside = true;
    int error = allocator.posix_memalign(block, alignment, size);
    if (error == ENOMEM && gives_up_tables_for(size))
        error = allocator.posix_memalign(block, alignment, size);
    record_malloc(error ? NULL : *block, error == EINVAL ? 0 : size, CALLER);
    return error;
}

__attribute__((noinline)) static void release_pages(void *block, const struct caller *caller) {
    struct block_home home = pages_before_release(block);
    allocator.free(block);
    pages_after_call(NULL, home, caller);
}

__attribute__((noinline)) static void record_and_release(void *block) {
    __builtin_prefetch((char *)block - sizeof(size_t), 1); // the allocator's cache miss then overlaps the shadow's
    record_free(DOMAIN_MALLOC, block);
    if (UNLIKELY(session.config.pages_as_heap))
        release_pages(block, CALLER);
    else
        allocator.free(block);
}

void release_block(void *block) {
    if (!block || is_unsampled(block))
        allocator.free(block);
    else
        record_and_release(block);
}

EXPORTED void free(void *block) __attribute__((alias("release_block")));

// C23's. An allocator that defines them would take the block back unseen.
// These and reallocarray go through the global name, as the executable may define only free and realloc.
EXPORTED void free_sized(void *block, size_t size) { free(block); }
EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size) { free(block); }

HOT void *resize(void *old_block, size_t size, const struct caller *caller) {
    struct old_block old;
    record_before_resize(&old, DOMAIN_MALLOC, old_block);
    struct block_home home = session.config.pages_as_heap ? pages_before_release(old_block) : (struct block_home){0};
    bool was_inside = this_thread.inside;
    this_thread.inside = true;
    void *block = WITH_ROOM(size, allocator.realloc(old_block, size));
    this_thread.inside = was_inside;
    record_after_resize(&old, DOMAIN_MALLOC, block, size, !size, caller);
    if (session.config.pages_as_heap)
        pages_after_call(block || !size ? block : old_block, home, caller);
    return block;
}

EXPORTED void *realloc(void *block, size_t size) { return resize(block, size, CALLER); }

// Every allocator refuses SIZE_MAX with ENOMEM, as reallocarray must on overflow.
EXPORTED void *reallocarray(void *block, size_t count, size_t size) {
    return realloc(block, product_or_most(count, size));
}
