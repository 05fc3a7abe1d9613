// See pages.h. The layouts are those of glibc's malloc/malloc.c and malloc/arena.c.
#include "hooks/pages.h"

#include <sys/uio.h>
#include <unistd.h>

#include "base/table.h"
#include "heap/capture.h"
#include "heap/mappings.h"
#include "hooks/allocator.h"

enum { IS_MMAPPED = 2, NON_MAIN_ARENA = 4, FLAG_BITS = 7, HEAP_MAX_BYTES = 64 << 20, HEAP_SIZE_OFFSET = 16 };

// The end of the program break and of each arena's heap, by its start. Written under the mappings' lock.
static PER_SESSION struct table known_ends;
static uintptr_t first_break;

static struct block_home home_of(void *block) {
    if (!block || !allocator.is_glibc)
        return (struct block_home){0};
    const size_t *chunk = (const size_t *)block - 2;
    size_t lead_bytes = chunk[0], size_and_flags = chunk[1];
    uintptr_t start = (uintptr_t)chunk;
    if (size_and_flags & IS_MMAPPED)
        return (struct block_home){
            .own_mapping = {start - lead_bytes, whole_pages(start + (size_and_flags & ~FLAG_BITS))}};
    return (struct block_home){.heap = size_and_flags & NON_MAIN_ARENA ? start & -HEAP_MAX_BYTES : 0};
}

// The kernel reads it, since a heap is unmapped when it empties.
static uintptr_t end_of_heap(uintptr_t heap) {
    size_t size_bytes = 0;
    struct iovec to = {&size_bytes, sizeof size_bytes}, from = {(void *)(heap + HEAP_SIZE_OFFSET), sizeof size_bytes};
    SYSCALL(process_vm_readv, process_page.pid, &to, 1, &from, 1, 0);
    return heap + (size_bytes <= HEAP_MAX_BYTES ? size_bytes : 0);
}

static uintptr_t end_of(uintptr_t start) {
    return whole_pages(start == first_break ? (uintptr_t)sbrk(0) : end_of_heap(start));
}

static void follow(struct thread *thread, uintptr_t start, const struct caller *caller) {
    if (end_of(start) == table_find(&known_ends, start))
        return;
    uint32_t stack = capture_stack(thread, caller);
    if (!mappings_lock())
        return;
    uintptr_t known = table_find(&known_ends, start), old_end = known ? known : start, end = end_of(start);
    if (end > old_end)
        mappings_add(thread, (struct span){old_end, end}, stack);
    else
        mappings_remove(thread, (struct span){end, old_end});
    table_set(&known_ends, start, end);
    mappings_unlock();
}

void pages_start(void) { first_break = whole_pages((uintptr_t)sbrk(0)); }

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
        mappings_add(thread, home.own_mapping, stack);
        mappings_unlock();
    }
    follow(thread, first_break, caller);
    // A heap with a live block stays mapped, so a plain read can spare the system call.
    if (home.heap &&
        whole_pages(home.heap + *(size_t *)(home.heap + HEAP_SIZE_OFFSET)) != table_find(&known_ends, home.heap))
        follow(thread, home.heap, caller);
    if (released.heap)
        follow(thread, released.heap, caller);
    leave_core();
}
