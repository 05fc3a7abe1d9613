// See pages.h.
#include "hooks/pages.h"

#include <sys/uio.h>

#include "base/table.h"
#include "heap/capture.h"
#include "heap/glibc_layout.h"
#include "heap/mappings.h"
#include "hooks/allocator.h"
#include "state/store.h"

// The end of the program break and of each arena's heap, by its start. Written under the mappings' lock.
static PER_SESSION struct table known_ends;
// At most the true alignment of heaps, which is 64 MiB or four huge pages. Any thread raises it.
static uintptr_t heap_alignment = 256 << 10;

// While the alignment is too small, it leads to an address within the heap, which is safe to read.
static uintptr_t heap_around(uintptr_t chunk) {
    for (uintptr_t known = LOAD(heap_alignment), alignment = known;; alignment *= 2) {
        uintptr_t start = chunk & -alignment;
        if (alignment > known && !is_readable(start))
            return 0;
        struct glibc_heap heap = *(const struct glibc_heap *)start;
        if (is_glibc_heap(heap, start) && chunk - start < heap.size_bytes) {
            if (alignment > known)
                STORE(heap_alignment, alignment);
            return start;
        }
    }
}

static struct block_home home_of(void *block) {
    if (!block || !allocator.is_glibc)
        return (struct block_home){0};
    const struct glibc_chunk *chunk = (const struct glibc_chunk *)block - 1;
    uintptr_t start = (uintptr_t)chunk, end = whole_pages(start + (chunk->size_and_flags & ~GLIBC_FLAG_BITS));
    if (chunk->size_and_flags & GLIBC_IS_MMAPPED)
        return (struct block_home){.own_mapping = {start - chunk->lead_bytes, end}};
    if (chunk->size_and_flags & GLIBC_NON_MAIN_ARENA)
        return (struct block_home){.heap = heap_around(start)};
    return (struct block_home){.past_break = {start & -page_bytes(), start > program_break() ? end : 0}};
}

// The kernel reads it, since a heap is unmapped when it empties.
static uintptr_t end_of_heap(uintptr_t start) {
    struct glibc_heap heap = {0};
    struct iovec to = {&heap, sizeof heap}, from = {(void *)start, sizeof heap};
    SYSCALL(process_vm_readv, process_page.pid, &to, 1, &from, 1, 0);
    return start + (is_glibc_heap(heap, start) ? heap.size_bytes : 0);
}

static uintptr_t end_of(uintptr_t start) {
    return whole_pages(start == store.header->memory.first_break ? program_break() : end_of_heap(start));
}

static void follow(struct thread *thread, uintptr_t start, const struct caller *caller) {
    if (end_of(start) == table_find(&known_ends, start))
        return;
    uint32_t stack = capture_stack(thread, caller);
    if (!mappings_lock())
        return;
    uintptr_t known = table_find(&known_ends, start), old_end = known ? known : start, end = end_of(start);
    if (end > old_end)
        mappings_add(thread, (struct span){old_end, end}, stack, HS_ARENA);
    else
        mappings_remove(thread, (struct span){end, old_end});
    table_set(&known_ends, start, end);
    mappings_unlock();
}

// The main arena never gives back what it has mapped, so its pages count as blocks first reach them.
static void add_new_pages(struct thread *thread, struct span span, const struct caller *caller) {
    uint32_t stack = capture_stack(thread, caller);
    if (!mappings_lock())
        return;
    while (span.start < span.end && mappings_find((struct span){span.start, span.start + 1}))
        span.start += page_bytes();
    mappings_add(thread, span, stack, HS_ARENA);
    mappings_unlock();
}

struct block_home pages_before_release(void *block) {
    struct block_home home = home_of(block);
    struct thread *thread = home.own_mapping.end ? enter_core() : NULL;
    if (thread) {
        if (mappings_lock()) {
            mappings_remove(thread, home.own_mapping);
            mappings_unlock();
        }
        leave_core();
    }
    return home;
}

void pages_after_call(void *block, struct block_home released, const struct caller *caller) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    struct block_home home = home_of(block);
    uint32_t stack = home.own_mapping.end ? capture_stack(thread, caller) : HS_STACK_NONE;
    if (stack && mappings_lock()) {
        mappings_add(thread, home.own_mapping, stack, HS_ARENA);
        mappings_unlock();
    }
    if (home.past_break.end)
        add_new_pages(thread, home.past_break, caller);
    follow(thread, store.header->memory.first_break, caller);
    // A heap with a live block stays mapped, so a plain read can spare the system call.
    if (home.heap && home.heap + ((struct glibc_heap *)home.heap)->size_bytes != table_find(&known_ends, home.heap))
        follow(thread, home.heap, caller);
    if (released.heap)
        follow(thread, released.heap, caller);
    leave_core();
}
