// See lending.h.
#include "cpython/lending.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "state/session.h"

// A set of libraries has a bit for each. If there are very many, some share a bit.
enum { LIBRARY_BITS = 30, LIBRARIES = (1 << LIBRARY_BITS) - 1 };
#define CXX_RUNTIME (1U << LIBRARY_BITS)
#define NO_LIBRARY (2U << LIBRARY_BITS) // the interpreter, the executable and the C library

struct loan {
    struct loan *next; // never changes
    const struct thread *lender;
    // Only the lender writes these. The frames are for --native, and it lends nothing while they change.
    uint64_t libraries_and_stack;
    uint32_t frame_count, frames[];
};

static PER_SESSION struct lock lock;
// Written under the lock.
static PER_SESSION struct loan *loans;
static PER_SESSION struct table libraries_by_pc, libraries_by_name;

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
THREAD_LOCAL uint32_t lent_stack;
static THREAD_LOCAL struct {
    uint64_t session_id; // the rest is of this session
    struct loan *loan;
    uint32_t library; // that started this thread; 0 until it is known
} own;

static void renew_own(void) {
    if (UNLIKELY(own.session_id != this_thread.session_id))
        own = (__typeof__(own)){.session_id = this_thread.session_id};
}

// A library is an installed package, with the libraries that its wheel brings in `package.libs`, or else a folder.
static uint64_t library_key(const char *path) {
    const char *packages = strstr(path, "-packages/"), *name = packages ? packages + strlen("-packages/") : NULL;
    const char *end = name ? name + strcspn(name, "/.") : strrchr(path, '/');
    return hash_bytes(0, path, end ? end - path : 0) | 1;
}

static bool is_no_library(const struct loaded_module *module) {
    static const char *const NAMES[] = {"/libc.so", "/libpthread", "/ld-", "/libgcc_s"};
    for (size_t index = 0; index < COUNT_OF(NAMES); index++)
        if (strstr(module->name, NAMES[index]))
            return true;
    return !*module->name || module->span.start == python.span.start ||
           span_holds(module->span, (uintptr_t)is_no_library);
}

__attribute__((noinline)) static uint32_t learn_library(uintptr_t pc) {
    struct loaded_module module;
    if (!loader_find(pc, &module) || !lock_take(&lock))
        return NO_LIBRARY;
    uint64_t key = library_key(module.name);
    uint32_t library = is_no_library(&module)    ? NO_LIBRARY
                       : is_cxx_runtime(&module) ? CXX_RUNTIME
                                                 : table_find(&libraries_by_name, key);
    if (!library) {
        library = 1U << libraries_by_name.count % LIBRARY_BITS;
        table_set(&libraries_by_name, key, library);
    }
    table_set(&libraries_by_pc, pc, library);
    lock_release(&lock);
    return library;
}

HOT uint32_t library_of(uintptr_t pc) { return table_find(&libraries_by_pc, pc) ?: learn_library(pc); }

// A dead thread's loan goes to the thread that gets its share of the session.
__attribute__((noinline)) static struct loan *find_loan(const struct thread *thread) {
    if (!lock_take(&lock))
        return NULL;
    struct loan *loan = loans;
    while (loan && loan->lender != thread)
        loan = loan->next;
    if (!loan && (loan = memory_take(sizeof *loan + session.config.depth * sizeof *loan->frames))) {
        *loan = (struct loan){.next = loans, .lender = thread};
        PUBLISH(loans, loan);
    }
    lock_release(&lock);
    return loan;
}

// The library of the innermost or the outermost frame that is in one, unless the interpreter's frames come first.
__attribute__((noinline)) static uint32_t find_library(struct thread *thread, const struct caller *caller,
                                                       bool is_innermost) {
    native_walk(&thread->native, caller);
    for (uint32_t index = 0, count = thread->native.level_count; index < count; index++) {
        uintptr_t pc = thread->native.levels[is_innermost ? count - 1 - index : index].pc;
        if (span_holds(python.span, pc))
            break;
        if (library_of(pc) & LIBRARIES)
            return library_of(pc);
    }
    return NO_LIBRARY;
}

static void copy_frames(struct loan *loan, const struct path *path) {
    uint32_t count = path->length < session.config.depth ? path->length : session.config.depth;
    STORE(loan->libraries_and_stack, 0);
    for (uint32_t index = 0; index < count; index++)
        PUBLISH(loan->frames[index], path->frames[path->length - count + index]);
    PUBLISH(loan->frame_count, count);
}

void change_loan(struct thread *thread, uint32_t stack, struct path *python_frames, const struct caller *caller) {
    renew_own();
    if (UNLIKELY(!own.loan) && !(own.loan = find_loan(thread)))
        return;
    stack = session.config.native ? stack_of_path(python_frames) : stack;
    uint64_t old = own.loan->libraries_and_stack;
    uint64_t libraries = (uint32_t)old == stack ? old >> 32 : 0;
    uint32_t library = span_holds(python.span, caller->pc) ? 0 : library_of(caller->pc) & ~NO_LIBRARY;
    // Once for each loan, the library that called operator new is worth a walk.
    if (library == CXX_RUNTIME && !(libraries & CXX_RUNTIME))
        library |= find_library(thread, caller, true);
    libraries |= library;
    lent_stack = libraries ? stack : HS_STACK_NONE;
    if (session.config.native && lent_stack && lent_stack != (uint32_t)old)
        copy_frames(own.loan, python_frames);
    // Borrowers read its cache line all the time.
    if (old != (libraries << 32 | lent_stack))
        PUBLISH(own.loan->libraries_and_stack, libraries << 32 | lent_stack);
}

// NULL unless this thread's library has one stack lent to it.
static const struct loan *find_only_loan(uint32_t *stack) {
    const struct loan *found = NULL;
    for (const struct loan *loan = ACQUIRE(loans); loan && own.library & LIBRARIES; loan = loan->next) {
        uint64_t lent = ACQUIRE(loan->libraries_and_stack);
        if (!(lent >> 32 & own.library))
            continue;
        if (found && *stack != (uint32_t)lent)
            return NULL;
        found = loan;
        *stack = lent;
    }
    return found;
}

uint32_t borrow_stack(struct thread *thread, const struct caller *caller) {
    renew_own();
    if (lent_stack && own.loan)
        STORE(own.loan->libraries_and_stack, lent_stack = HS_STACK_NONE);
    // Under --sample, a loan would outlast its call, as most blocks pass unseen.
    if (!ACQUIRE(loans) || python.uses_tracemalloc || session.config.sample_bytes)
        return HS_STACK_NONE;
    if (UNLIKELY(!own.library))
        own.library = find_library(thread, caller, false);
    uint32_t stack;
    return !session.config.native && find_only_loan(&stack) ? stack : HS_STACK_NONE;
}

void borrow_frames(struct path *path) {
    uint32_t stack;
    const struct loan *loan = session.config.native ? find_only_loan(&stack) : NULL;
    for (uint32_t index = 0, count = loan ? ACQUIRE(loan->frame_count) : 0; index < count; index++)
        path_push(path, ACQUIRE(loan->frames[index]));
    if (loan && (uint32_t)LOAD(loan->libraries_and_stack) != stack)
        path->length = 0;
}
