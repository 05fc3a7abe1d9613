// See modules.h.
#include "allocators/modules.h"

#include <errno.h>
#include <string.h>

#include "allocators/entries.h"
#include "allocators/plans.h"
#include "allocators/search.h"
#include "base/hash.h"
#include "state/session.h"
#include "state/store.h"

enum { KNOWN_BITS = 10, MOST_PROBES = 16, LOCK_POLL_NS = 100000 };

// The lock is the pid of the process that holds it, so that a forked child does not wait for its parent's thread.
static int32_t lock;

// All under the lock. A module that is pushed out of the table is merely examined again.
static struct known_module {
    uintptr_t start;
    uint64_t identity;
    struct entries entries;
} known_modules[1 << KNOWN_BITS];
static unsigned long long known_loads;
static char refusals[HS_REFUSAL_BYTES];
static bool has_named_allocator;

static void take_lock(void) {
    int32_t pid = SYSCALL(getpid);
    while (__atomic_exchange_n(&lock, pid, __ATOMIC_ACQUIRE) == pid)
        sleep_ns(LOCK_POLL_NS);
}

static struct known_module *place_of(uintptr_t start) {
    size_t home = start * 0x9e3779b97f4a7c15 >> (64 - KNOWN_BITS);
    for (size_t index = home; index < home + MOST_PROBES; index++) {
        struct known_module *known = &known_modules[index % COUNT_OF(known_modules)];
        if (!known->start || known->start == start)
            return known;
    }
    return &known_modules[home];
}

// Whether the module is met for the first time, also if it was unloaded and has come back.
static bool meet(const struct loaded_module *module) {
    struct known_module *known = place_of(module->span.start);
    uint64_t identity = hash_bytes(module->span.end, module->name, strlen(module->name));
    if (known->start == module->span.start) {
        if (known->identity == identity && (!known->entries.first || entries_are_installed(known->entries)))
            return false;
        if (known->entries.first)
            entries_release(known->entries);
    }
    *known = (struct known_module){.start = module->span.start, .identity = identity};
    return true;
}

void allocators_describe(struct hs_header *header) {
    memcpy(header->allocator_refusals, refusals, sizeof refusals);
    if (has_named_allocator)
        __atomic_fetch_or(&header->flags, HS_NAMED_ALLOCATOR, __ATOMIC_RELAXED);
}

static void append_to_refusals(const char *text) {
    size_t length = strlen(refusals);
    memcpy(refusals + length, text, strnlen(text, sizeof refusals - 1 - length));
}

static void note_refusal(const struct loaded_module *module, const char *reason) {
    const char *slash = strrchr(module->name, '/');
    append_to_refusals(*refusals ? "; in " : "in ");
    append_to_refusals(slash ? slash + 1 : *module->name ? module->name : "the executable");
    append_to_refusals(", ");
    append_to_refusals(reason);
}

struct installation {
    struct loaded_module module;
    const struct plan *plan;
};

// As a callback it runs under the loader's lock, so no other thread unmaps the module meanwhile.
static int install(struct dl_phdr_info *first_module, size_t info_bytes, void *argument) {
    const struct installation *job = argument;
    struct loaded_module now;
    if (!loader_find(job->module.span.start, &now) || now.span.end != job->module.span.end)
        return 1;
    const char *refusal = entries_install(&now, job->plan, &place_of(now.span.start)->entries);
    if (refusal || *job->plan->refusals)
        note_refusal(&now, refusal ? refusal : job->plan->refusals);
    for (uint32_t index = 0; index < job->plan->entry_count; index++)
        has_named_allocator |= job->plan->entries[index].traits & IS_POOL;
    return 1;
}

// The loader's lock is not held while the planner works, as a child that is forked meanwhile would never get it.
static void patch(const struct loaded_module *module) {
    struct installation job = {*module, plan_for(module)};
    if (job.plan && (job.plan->entry_count || *job.plan->refusals)) {
        dl_iterate_phdr(install, &job);
        allocators_describe(store.header);
    }
}

static bool is_wanted(void) { return *query_part(QUERY_TERMS); }

void allocators_patch_module(const struct loaded_module *module) {
    if (!is_wanted())
        return;
    take_lock();
    if (meet(module))
        patch(module);
    PUBLISH(lock, 0);
}

struct listing {
    struct loaded_module module;
    unsigned long long loads;
};

static int find_new_module(struct dl_phdr_info *info, size_t info_bytes, void *argument) {
    struct listing *listing = argument;
    if ((listing->loads = info->dlpi_adds) == known_loads)
        return -1;
    listing->module = loader_describe(info);
    return meet(&listing->module) && search_is_worthwhile(&listing->module);
}

bool allocators_patch_new_modules(void) {
    int saved_errno = errno;
    struct listing listing;
    take_lock();
    while (dl_iterate_phdr(find_new_module, &listing) > 0)
        if (is_wanted())
            patch(&listing.module);
    bool has_new_modules = known_loads != listing.loads;
    known_loads = listing.loads;
    PUBLISH(lock, 0);
    errno = saved_errno;
    return has_new_modules;
}
