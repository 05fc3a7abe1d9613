// See lending.h.
#include "cpython/lending.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "state/session.h"

// A set of libraries has a bit for each. Those past the 31st share bits.
enum { LIBRARY_BITS = 31 };
#define NO_LIBRARY (1U << LIBRARY_BITS) // the interpreter, the executable and the language runtimes

struct loan {
    struct loan *next; // never changes
    const struct thread *lender;
    uint64_t libraries_and_stack; // only the lender writes it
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

static bool is_runtime(const struct loaded_module *module) {
    static const char *const NAMES[] = {"/libc.so", "/libpthread", "/ld-", "/libstdc++", "/libc++", "/libgcc_s"};
    for (size_t index = 0; index < COUNT_OF(NAMES); index++)
        if (strstr(module->name, NAMES[index]))
            return true;
    return !*module->name || module->span.start == python.span.start || span_holds(module->span, (uintptr_t)is_runtime);
}

__attribute__((noinline)) static uint32_t learn_library(uintptr_t pc) {
    struct loaded_module module;
    if (!loader_find(pc, &module) || !lock_take(&lock))
        return NO_LIBRARY;
    uint64_t key = library_key(module.name);
    uint32_t library = is_runtime(&module) ? NO_LIBRARY : table_find(&libraries_by_name, key);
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
    if (!loan && (loan = memory_take(sizeof *loan))) {
        *loan = (struct loan){.next = loans, .lender = thread};
        PUBLISH(loans, loan);
    }
    lock_release(&lock);
    return loan;
}

void change_loan(struct thread *thread, uint32_t stack, uintptr_t pc) {
    renew_own();
    if (UNLIKELY(!own.loan) && !(own.loan = find_loan(thread)))
        return;
    uint64_t old = own.loan->libraries_and_stack;
    uint64_t libraries = (uint32_t)old == stack ? old >> 32 : 0;
    libraries |= span_holds(python.span, pc) ? 0 : library_of(pc) & ~NO_LIBRARY;
    lent_stack = libraries ? stack : HS_STACK_NONE;
    // Borrowers read its cache line all the time.
    if (old != (libraries << 32 | lent_stack))
        STORE(own.loan->libraries_and_stack, libraries << 32 | lent_stack);
}

// That of the outermost frame which is in one. A thread that the interpreter started is no library's.
__attribute__((noinline)) static uint32_t find_starting_library(struct thread *thread, const struct caller *caller) {
    native_walk(&thread->native, caller);
    for (uint32_t index = 0; index < thread->native.level_count; index++) {
        uintptr_t pc = thread->native.levels[index].pc;
        if (span_holds(python.span, pc))
            break;
        if (library_of(pc) != NO_LIBRARY)
            return library_of(pc);
    }
    return NO_LIBRARY;
}

uint32_t borrow_stack(struct thread *thread, const struct caller *caller) {
    if (lent_stack)
        change_loan(thread, HS_STACK_NONE, python.span.start);
    if (!ACQUIRE(loans) || session.config.native || session.config.beside_tracemalloc)
        return HS_STACK_NONE;
    renew_own();
    if (UNLIKELY(!own.library))
        own.library = find_starting_library(thread, caller);
    uint32_t stack = HS_STACK_NONE;
    for (const struct loan *loan = ACQUIRE(loans); loan && own.library != NO_LIBRARY; loan = loan->next) {
        uint64_t lent = LOAD(loan->libraries_and_stack);
        if (!(lent >> 32 & own.library))
            continue;
        if (stack && stack != (uint32_t)lent)
            return HS_STACK_NONE;
        stack = lent;
    }
    return stack;
}
