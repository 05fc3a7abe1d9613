// See modules.h.
#include "allocators/modules.h"

#include <errno.h>
#include <string.h>

#include "allocators/entries.h"
#include "allocators/plans.h"
#include "allocators/search.h"
#include "base/hash.h"
#include "stacks/modules.h"
#include "state/session.h"
#include "state/store.h"

enum { KNOWN_BITS = 10, MOST_PROBES = 16, LOCK_POLL_NS = 1000000, MOST_LOCK_POLLS = 70000 };

// The holder's thread id, or 0. Unlike the core's other locks, it outlasts sessions and is held while the planner
// works.
static int32_t lock;

// All under the lock. A module that is pushed out of the table is merely examined again.
static struct known_module {
    uintptr_t start;
    uint64_t identity;
    struct entries entries;
} known_modules[1 << KNOWN_BITS];
static unsigned long long known_loads;
static bool is_postponed;
static char refusals[HS_REFUSAL_BYTES];
static uint32_t named_allocators;

// It is taken from a thread that is gone, as in a forked child, and from this one, which a signal handler led away.
static bool try_lock(void) {
    int32_t own_tid = SYSCALL(gettid), holder = LOAD(lock);
    bool is_free = !holder || holder == own_tid || SYSCALL(tgkill, process_page.pid, holder, 0) == -ESRCH;
    return is_free && __atomic_compare_exchange_n(&lock, &holder, own_tid, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

// False, and the session is stopped, if the holder takes longer than any planner may.
static bool take_lock(void) {
    for (int polls = 0; !try_lock(); polls++) {
        if (polls == MOST_LOCK_POLLS) {
            session_stop(HS_STOP_STUCK);
            return false;
        }
        sleep_ns(LOCK_POLL_NS);
    }
    return true;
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
    header->named_allocators = named_allocators;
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

static void install(const struct loaded_module *module, const struct plan *plan) {
    const char *refusal = entries_install(module, plan, &place_of(module->span.start)->entries);
    if (refusal || *plan->refusals)
        note_refusal(module, refusal ? refusal : plan->refusals);
    named_allocators |= plan->named_allocators;
    allocators_describe(store.header);
}

static const struct plan *plan_if_wanted(const struct loaded_module *module) {
    is_postponed = false;
    const struct plan *plan = *query_part(QUERY_TERMS) ? plan_for(module, &is_postponed) : NULL;
    if (is_postponed)
        place_of(module->span.start)->identity = 0; // so it is met anew
    return plan && (plan->entry_count || *plan->refusals) ? plan : NULL;
}

static void patch_if_new(const struct loaded_module *module) {
    const struct plan *plan = meet(module) && search_is_worthwhile(module) ? plan_if_wanted(module) : NULL;
    if (plan)
        install(module, plan);
}

void allocators_patch_module(const struct loaded_module *module) {
    if (!take_lock())
        return;
    patch_if_new(module);
    PUBLISH(lock, 0);
}

void allocators_patch_c_library(const struct loaded_module *module) {
    if (!take_lock())
        return;
    const struct plan *plan = plan_if_wanted(module);
    if (plan)
        install(module, plan);
    PUBLISH(lock, 0);
}

// A module that was linked without the C library's start files is noticed no sooner. The caller may hold the loader's
// lock, which the holder of this one may be waiting for.
void allocators_notice_module(const struct loaded_module *module) {
    if (try_lock()) {
        patch_if_new(module);
        PUBLISH(lock, 0);
    }
}

struct listing {
    struct loaded_module module;
    const struct plan *plan;
    unsigned long long loads;
};

static int find_new_module(struct dl_phdr_info *info, size_t info_bytes, void *argument) {
    struct listing *listing = argument;
    if ((listing->loads = info->dlpi_adds) == known_loads)
        return -1;
    listing->module = loader_describe(info);
    return meet(&listing->module) && search_is_worthwhile(&listing->module);
}

// As a callback it runs under the loader's lock, so no other thread unmaps the module meanwhile.
static int install_if_loaded(struct dl_phdr_info *info, size_t info_bytes, void *argument) {
    const struct listing *listing = argument;
    struct loaded_module module = loader_describe(info);
    if (module.span.start != listing->module.span.start || module.span.end != listing->module.span.end)
        return 0;
    install(&module, listing->plan);
    return 1;
}

// The loader's lock is not held while the planner works, as a child that is forked meanwhile would never get it.
bool allocators_patch_new_modules(int64_t until_ns) {
    struct listing listing;
    bool is_done = false;
    if (!take_lock())
        return true;
    is_postponed = false;
    while (!is_postponed && clock_ns() < until_ns && !(is_done = dl_iterate_phdr(find_new_module, &listing) <= 0))
        if ((listing.plan = plan_if_wanted(&listing.module)))
            dl_iterate_phdr(install_if_loaded, &listing);
    if (is_done)
        known_loads = listing.loads;
    PUBLISH(lock, 0);
    return is_done;
}
