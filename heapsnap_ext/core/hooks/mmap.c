// The hooks for mmap, mremap, munmap, brk and sbrk.
//
// An allocator may call them under its own lock while it starts up, so they do not look symbols up until a session
// runs.
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heap/capture.h"
#include "heap/mappings.h"
#include "heap/shortage.h"
#include "hooks/allocator.h"
#include "hooks/mmap.h"
#include "hooks/next.h"
#include "hooks/pages.h"

static void *raw_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

static void *raw_mremap(void *old, size_t old_size, size_t size, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *address = va_arg(arguments, void *);
    va_end(arguments);
    return (void *)syscall(SYS_mremap, old, old_size, size, flags, address);
}

static int raw_munmap(void *address, size_t size) { return syscall(SYS_munmap, address, size); }

static __typeof__(&mmap) next_mmap = raw_mmap;
static __typeof__(&mremap) next_mremap = raw_mremap;
static __typeof__(&munmap) next_munmap = raw_munmap;
static __typeof__(&sbrk) next_sbrk = __sbrk;

void mmap_hooks_init(void) {
    next_mmap = host_find_next("mmap");
    next_mremap = host_find_next("mremap");
    next_munmap = host_find_next("munmap");
    next_sbrk = host_find_next("sbrk") ?: __sbrk;
}

static struct span span_of(void *address, size_t size) {
    return (struct span){(uintptr_t)address, (uintptr_t)address + whole_pages(size)};
}

// Starting a session allocates, so an allocator's mapping must not start one.
static struct thread *enter_started_core(void) {
    return LOAD(process_page.session_id) != SESSION_UNSTARTED || session.config.magic ? enter_core() : NULL;
}

// An allocator's arenas would count its blocks twice.
static bool is_counted(int flags, const struct caller *caller) {
    if (session.config.pages_as_heap)
        return true;
    bool is_arena = this_thread.inside || span_holds(allocator.span, caller->pc);
    return flags & MAP_ANONYMOUS && !is_arena && !session.counts_only && LOAD(session.pauses) <= 0;
}

EXPORTED void *mmap(void *wanted, size_t size, int protection, int flags, int file, off_t offset) {
    void *address = next_mmap(wanted, size, protection, flags, file, offset);
    if (UNLIKELY(address == MAP_FAILED) && (errno == ENOMEM || errno == EAGAIN) && gives_up_tables_for(size))
        address = next_mmap(wanted, size, protection, flags, file, offset);
    const struct caller *caller = CALLER;
    if (address == MAP_FAILED || !(flags & MAP_FIXED || is_counted(flags, caller)))
        return address;
    struct thread *thread = enter_started_core();
    if (thread) {
        uint32_t stack = is_counted(flags, caller) ? capture_stack(thread, caller) : HS_STACK_NONE;
        if (mappings_lock()) {
            mappings_add(thread, span_of(address, size), stack);
            mappings_measure_if_due();
            mappings_unlock();
        }
        leave_core();
    }
    return address;
}

EXPORTED void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

// Enters the core and takes the mappings' lock, if the span overlaps a known range.
static struct thread *enter_to_change(struct span span) {
    struct thread *thread = LOAD(process_page.session_id) != SESSION_UNSTARTED ? enter_core() : NULL;
    if (!thread)
        return NULL;
    if (!python_has_ended() && mappings_lock()) {
        if (mappings_overlap(span))
            return thread;
        mappings_unlock();
    }
    leave_core();
    return NULL;
}

EXPORTED int munmap(void *address, size_t size) {
    struct span span = span_of(address, size);
    struct thread *thread = enter_to_change(span);
    if (!thread)
        return next_munmap(address, size);
    mappings_measure_before_removal(span);
    int result = next_munmap(address, size);
    if (!result)
        mappings_remove(thread, span);
    mappings_unlock();
    leave_core();
    return result;
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...) {
    enum { DONTUNMAP = 4 }; // Linux 5.7
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    // An old size of 0 asks for a second view of a shared mapping.
    struct thread *thread = enter_to_change(span_of(old, old_size ? old_size : 1));
    if (!thread)
        return next_mremap(old, old_size, size, flags, wanted);
    mappings_unlock();
    uint32_t stack = capture_stack(thread, CALLER);
    bool is_locked = mappings_lock();
    void *address = next_mremap(old, old_size, size, flags, wanted);
    if (is_locked) {
        if (address != MAP_FAILED) {
            mappings_remove(thread, span_of(old, flags & DONTUNMAP ? 0 : old_size));
            mappings_add(thread, span_of(address, size), stack);
        }
        mappings_unlock();
    }
    leave_core();
    return address;
}

static void after_moving_break(uintptr_t old_break, const struct caller *caller) {
    if (session.config.pages_as_heap && program_break() != old_break)
        pages_after_call(NULL, (struct block_home){0}, caller);
}

EXPORTED void *sbrk(intptr_t change_bytes) {
    void *old_break = next_sbrk(change_bytes);
    if (old_break != (void *)-1)
        after_moving_break((uintptr_t)old_break, CALLER);
    return old_break;
}

EXPORTED int brk(void *wanted) {
    uintptr_t old_break = program_break();
    int result = NEXT(brk)(wanted);
    after_moving_break(old_break, CALLER);
    return result;
}
