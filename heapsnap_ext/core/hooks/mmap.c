// The hooks for mmap, mremap, munmap, madvise, brk and sbrk; see mmap.h.
#include "hooks/mmap.h"

#include <linux/magic.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "heap/capture.h"
#include "heap/shortage.h"
#include "heap/unseen.h"
#include "hooks/allocator.h"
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
static int raw_madvise(void *address, size_t size, int advice) { return syscall(SYS_madvise, address, size, advice); }

static __typeof__(&mmap) next_mmap = raw_mmap;
static __typeof__(&mremap) next_mremap = raw_mremap;
static __typeof__(&munmap) next_munmap = raw_munmap;
static __typeof__(&madvise) next_madvise = raw_madvise;
static __typeof__(&sbrk) next_sbrk = __sbrk;

void mmap_hooks_init(void) {
    next_mmap = host_find_next("mmap");
    next_mremap = host_find_next("mremap");
    next_munmap = host_find_next("munmap");
    next_madvise = host_find_next("madvise") ?: raw_madvise;
    next_sbrk = host_find_next("sbrk") ?: __sbrk;
}

// What was mapped before a session could record it: above all, malloc's first arenas. Any thread claims a slot with
// the count, and fills it. The holder of the mappings' lock empties it.
static struct early_mapping {
    struct span span;
    uintptr_t caller; // 0 from inside an allocator
} early_mappings[32];
static size_t early_count;

static void note_early(struct span span, const struct caller *caller) {
    size_t index = __atomic_fetch_add(&early_count, 1, __ATOMIC_RELAXED);
    if (index < COUNT_OF(early_mappings)) {
        early_mappings[index].span.start = span.start;
        early_mappings[index].caller = this_thread.inside ? 0 : caller->pc;
        PUBLISH(early_mappings[index].span.end, span.end);
    }
}

void record_early_arenas(void) {
    if (!LOAD(early_count) || session.config.pages_as_heap || !mappings_lock())
        return;
    for (struct early_mapping *each = early_mappings; each < early_mappings + COUNT_OF(early_mappings); each++)
        if (ACQUIRE(each->span.end) && (!each->caller || span_holds(allocator.span, each->caller)))
            mappings_add(NULL, each->span, HS_STACK_CUT, HS_ARENA);
    mappings_unlock();
}

// Starting a session allocates, so an allocator's mapping must not start one.
static struct thread *enter_started_core(void) {
    return LOAD(process_page.session_id) != SESSION_UNSTARTED || session.config.magic ? enter_core() : NULL;
}

// An allocator may commit and release parts of an arena by mapping them anew, from any of its threads.
static bool replaces_arena(struct span span) {
    const struct hs_range *range = mappings_find(span);
    return range && range->start <= span.start && mappings_site(range->site)->kind == HS_ARENA;
}

// A thread may end, and its stack's place be taken, before the stack is recorded.
static bool is_taken(struct span stack) {
    const struct hs_range *range = mappings_find((struct span){stack.end - 1, stack.end});
    return range && mappings_site(range->site)->kind != HS_THREAD_STACK;
}

static void record(struct span span, enum hs_mapping_kind kind, bool is_fixed, const struct caller *caller) {
    struct thread *thread = enter_started_core();
    if (!thread) {
        if (kind == HS_MAPPED)
            note_early(span, caller);
        return;
    }
    bool is_heap = session.config.pages_as_heap, is_anonymous = is_unseen_kind(kind);
    if (!is_heap && is_anonymous && (this_thread.inside || span_holds(allocator.span, caller->pc)))
        kind = HS_ARENA;
    else if (!is_heap && is_anonymous && (session.counts_only || LOAD(session.pauses) > 0))
        kind = HS_UNCOUNTED;
    uint32_t stack = kind == HS_ARENA || kind == HS_UNCOUNTED ? HS_STACK_CUT : capture_stack(thread, caller);
    if (mappings_lock()) {
        if (!is_heap && is_fixed && is_anonymous && replaces_arena(span))
            kind = HS_ARENA, stack = HS_STACK_CUT;
        if (kind != HS_THREAD_STACK || !is_taken(span))
            mappings_add(thread, span, stack, kind);
        if (!is_heap && kind < HS_THREAD_STACK)
            unseen_measure_after_mapping();
        mappings_unlock();
    }
    leave_core();
}

void record_mapping(struct span span, enum hs_mapping_kind kind, const struct caller *caller) {
    record(span, kind, false, caller);
}

struct thread *enter_before_release(struct span span) {
    struct thread *thread = LOAD(process_page.session_id) != SESSION_UNSTARTED ? enter_core() : NULL;
    if (!thread)
        return NULL;
    if (!python_has_ended() && mappings_lock()) {
        const struct hs_range *range = mappings_find(span);
        if (range) {
            unseen_measure_before_release(mappings_site(range->site));
            return thread;
        }
        mappings_unlock();
    }
    leave_core();
    return NULL;
}

void leave_after_release(void) {
    mappings_unlock();
    leave_core();
}

static void forget(struct span span) {
    struct thread *thread = enter_before_release(span);
    if (thread) {
        mappings_remove(thread, span);
        leave_after_release();
    }
}

static bool is_in_memory(int file) {
    struct statfs system;
    return !SYSCALL(fstatfs, file, &system) && (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
}

EXPORTED void *mmap(void *wanted, size_t size, int protection, int flags, int file, off_t offset) {
    void *address = next_mmap(wanted, size, protection, flags, file, offset);
    if (UNLIKELY(address == MAP_FAILED) && (errno == ENOMEM || errno == EAGAIN) && gives_up_tables_for(size))
        address = next_mmap(wanted, size, protection, flags, file, offset);
    struct span span = span_of(address, size);
    if (address == MAP_FAILED)
        return address;
    if (flags & MAP_ANONYMOUS || session.config.pages_as_heap)
        record(span, flags & MAP_SHARED ? HS_MAPPED_SHARED : HS_MAPPED, flags & MAP_FIXED, CALLER);
    else if (flags & MAP_SHARED && !this_thread.inside && is_in_memory(file))
        record(span, HS_SHARED_OBJECT, false, CALLER);
    else if (flags & MAP_FIXED)
        forget(span);
    return address;
}

EXPORTED void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

EXPORTED int munmap(void *address, size_t size) {
    struct thread *thread = enter_before_release(span_of(address, size));
    int result = next_munmap(address, size);
    if (thread) {
        if (!result)
            mappings_remove(thread, span_of(address, size));
        leave_after_release();
    }
    return result;
}

enum { DONTUNMAP = 4 }; // Linux 5.7

static void *remap(void *old, size_t old_size, size_t size, int flags, void *wanted, const struct caller *caller) {
    // An old size of 0 asks for a second view of a shared mapping.
    struct span old_span = span_of(old, old_size ? old_size : 1);
    struct thread *thread = enter_before_release(old_span);
    if (!thread)
        return next_mremap(old, old_size, size, flags, wanted);
    struct hs_site site = *mappings_site(mappings_find(old_span)->site);
    mappings_unlock();
    uint32_t stack = site.kind == HS_THREAD_STACK ? HS_STACK_NONE : site.stack; // such a range was out of date
    if (site.kind < HS_THREAD_STACK || session.config.pages_as_heap)
        stack = capture_stack(thread, caller);
    bool is_locked = mappings_lock();
    void *address = next_mremap(old, old_size, size, flags, wanted);
    if (is_locked) {
        if (address != MAP_FAILED) {
            mappings_remove(thread, span_of(old, flags & DONTUNMAP ? 0 : old_size));
            mappings_add(thread, span_of(address, size), stack, site.kind);
        }
        mappings_unlock();
    }
    leave_core();
    return address;
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    void *address = remap(old, old_size, size, flags, wanted, CALLER);
    bool lacks_room = address == MAP_FAILED && flags & MREMAP_MAYMOVE && (errno == ENOMEM || errno == EAGAIN);
    if (lacks_room && size > old_size && gives_up_tables_for(size - old_size))
        return next_mremap(old, old_size, size, flags, wanted);
    return address;
}

EXPORTED int madvise(void *address, size_t size, int advice) {
    struct span span = span_of(address, size);
    bool is_release = advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE;
    if (is_release && !this_thread.inside && enter_before_release(span)) {
        struct hs_site *site = mappings_site(mappings_find(span)->site);
        if (advice != MADV_FREE) // such pages stay until the kernel needs them
            unseen_lose_pages(site, span.end - span.start);
        leave_after_release();
    }
    return next_madvise(address, size, advice);
}

static void before_moving_break(uintptr_t old_break, uintptr_t new_break) {
    if (new_break < old_break && !session.config.pages_as_heap)
        forget((struct span){whole_pages(new_break), whole_pages(old_break)});
}

static void after_moving_break(uintptr_t old_break, const struct caller *caller) {
    struct span gained = {whole_pages(old_break), whole_pages(program_break())};
    if (session.config.pages_as_heap && gained.start != gained.end)
        pages_after_call(NULL, (struct block_home){0}, caller);
    else if (gained.start < gained.end)
        record_mapping(gained, HS_MAPPED, caller);
}

EXPORTED void *sbrk(intptr_t change_bytes) {
    before_moving_break(program_break(), program_break() + change_bytes);
    void *old_break = next_sbrk(change_bytes);
    if (old_break != (void *)-1 && change_bytes)
        after_moving_break((uintptr_t)old_break, CALLER);
    return old_break;
}

EXPORTED int brk(void *wanted) {
    uintptr_t old_break = program_break();
    if (wanted) // which only asks
        before_moving_break(old_break, (uintptr_t)wanted);
    int result = NEXT(brk)(wanted);
    after_moving_break(old_break, CALLER);
    return result;
}
