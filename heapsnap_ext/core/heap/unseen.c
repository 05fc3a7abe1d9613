// See unseen.h.
#include "heap/unseen.h"

#include <time.h>

#include "heap/mappings.h"
#include "heap/ranges.h"
#include "state/residency.h"
#include "state/store.h"

// Measuring earns its time at this rate, and saves up only so much. A release may be the last chance, so it may borrow.
enum { TIME_PER_MEASURING = 200, MOST_SAVED_NS = 2000000, MOST_BORROWED_NS = 4000000 };
enum { LEAST_CHANGE_SHARE = 64, HEIGHT_SHARE = 16, HEIGHT_INTERVAL_NS = 200000 };

// All under the mappings' lock.
static PER_SESSION int64_t paid_until_ns, measured_rss_bytes, height_read_ns, measured_height_bytes;
static PER_SESSION bool has_sites_to_measure;
static unsigned char residency[WINDOW_PAGES];

static bool is_measured(const struct hs_site *site) { return site->kind < HS_THREAD_STACK; }

static uint64_t count_resident_pages(void *unused, uint64_t start, uint64_t page_count) {
    uint64_t count = 0;
    if (!SYSCALL(mincore, start, page_count * page_bytes(), residency))
        for (size_t page = 0; page < page_count; page++)
            count += residency[page] & 1;
    return count;
}

int64_t resident_bytes_in(struct span span) {
    return resident_bytes_of(span.start, span.end, page_bytes(), count_resident_pages, NULL);
}

// Returns the sum of the private ones.
static int64_t count_sites(void) {
    int64_t private_bytes = 0;
    for (size_t index = 0; index < store.header->site_count; index++)
        mappings_site(index)->counted_bytes = 0;
    for (size_t index = 0; index < range_count(); index++) {
        const struct hs_range *range = range_at(index);
        struct hs_site *site = mappings_site(range->site);
        int64_t size_bytes = is_measured(site) ? resident_bytes_in((struct span){range->start, range->end}) : 0;
        site->counted_bytes += size_bytes;
        private_bytes += site->kind == HS_MAPPED ? size_bytes : 0;
    }
    return private_bytes;
}

static void raise_to(int64_t *highest, int64_t value) {
    if (value > *highest)
        STORE(*highest, value);
}

static void measure_sites(void) {
    struct hs_header *header = store.header;
    struct hs_memory *memory = &header->memory;
    int64_t private_bytes = count_sites(), unseen_bytes = 0, shared_object_bytes = 0;
    // Pages that were only read are all the kernel's one page of zeros, which mincore counts and RSS does not.
    int64_t real_bytes = private_bytes >= HS_LEAST_UNSEEN_BYTES ? current_anonymous_bytes() : 0;
    for (struct hs_site *site = mappings_site(0); site < mappings_site(header->site_count); site++) {
        if (site->kind == HS_MAPPED && real_bytes && real_bytes < private_bytes)
            site->counted_bytes = (__int128)site->counted_bytes * real_bytes / private_bytes;
        STORE(site->resident_bytes, site->counted_bytes);
        raise_to(&site->peak_resident_bytes, site->resident_bytes);
        *(is_unseen_kind(site->kind) ? &unseen_bytes : &shared_object_bytes) += site->resident_bytes;
    }
    STORE(memory->unseen_bytes, unseen_bytes);
    STORE(memory->shared_object_bytes, shared_object_bytes);
    if (total_unseen_bytes(memory))
        raise_to(&memory->peak_with_unseen_bytes, LOAD(header->ledger.totals.heap_bytes) + total_unseen_bytes(memory));
    if (unseen_bytes > memory->peak_unseen_bytes) {
        STORE(memory->peak_unseen_bytes, unseen_bytes);
        for (struct hs_site *site = mappings_site(0); site < mappings_site(header->site_count); site++)
            site->at_unseen_peak_bytes = site->resident_bytes;
    }
}

// Not the wall's clock, by which a thread that is preempted here would seem to have measured for long.
static int64_t thread_time_ns(void) {
    struct timespec now = {0};
    SYSCALL(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static bool measure_if_affordable(int64_t borrowed_ns) {
    int64_t now_ns = clock_ns(), earliest_ns = now_ns - (int64_t)MOST_SAVED_NS * TIME_PER_MEASURING;
    if (paid_until_ns > now_ns + borrowed_ns * TIME_PER_MEASURING)
        return false;
    int64_t start_ns = thread_time_ns();
    measure_sites();
    paid_until_ns = (paid_until_ns > earliest_ns ? paid_until_ns : earliest_ns) +
                    (thread_time_ns() - start_ns) * TIME_PER_MEASURING;
    return true;
}

void unseen_measure(void) {
    if ((LOAD(has_sites_to_measure) || LOAD(store.header->memory.unnamed_bytes)) && mappings_lock()) {
        measure_sites();
        mappings_unlock();
    }
}

int64_t unseen_bytes_at(int64_t rss_bytes) {
    if (LOAD(has_sites_to_measure) && lock_try(&mappings_guard)) {
        int64_t change_bytes = __builtin_llabs(rss_bytes - measured_rss_bytes);
        if (change_bytes > rss_bytes / LEAST_CHANGE_SHARE && measure_if_affordable(MOST_BORROWED_NS / 2))
            measured_rss_bytes = rss_bytes;
        mappings_unlock();
    }
    return total_unseen_bytes(&store.header->memory);
}

void unseen_measure_after_mapping(void) {
    STORE(has_sites_to_measure, true);
    measure_if_affordable(0);
}

// It costs little enough to measure whenever this holds, as the steps keep getting longer.
static bool has_reached_new_height(void) {
    int64_t now_ns = clock_ns();
    if (now_ns < height_read_ns + HEIGHT_INTERVAL_NS)
        return false;
    height_read_ns = now_ns;
    int64_t size_bytes = current_rss_bytes();
    if (size_bytes < measured_height_bytes + measured_height_bytes / HEIGHT_SHARE + HS_LEAST_UNSEEN_BYTES)
        return false;
    measured_height_bytes = size_bytes;
    return true;
}

void unseen_measure_before_release(const struct hs_site *site) {
    if (!has_sites_to_measure || !is_measured(site))
        return;
    // A program that keeps mapping and unmapping small pieces must not use up what a large one will need.
    bool is_large = site->reserved_bytes - site->peak_resident_bytes >= HS_LEAST_UNSEEN_BYTES;
    if (!measure_if_affordable(is_large ? MOST_BORROWED_NS : 0) && is_large && has_reached_new_height())
        measure_sites();
}

static void lower(int64_t *total_bytes, int64_t size_bytes) {
    int64_t left_bytes = LOAD(*total_bytes) - size_bytes;
    STORE(*total_bytes, left_bytes > 0 ? left_bytes : 0);
}

void unseen_lose_pages(struct hs_site *site, int64_t size_bytes) {
    struct hs_memory *memory = &store.header->memory;
    size_bytes = size_bytes < site->resident_bytes ? size_bytes : site->resident_bytes;
    site->resident_bytes -= size_bytes;
    lower(is_unseen_kind(site->kind) ? &memory->unseen_bytes : &memory->shared_object_bytes, size_bytes);
}

void unseen_forget(struct hs_site *site) {
    unseen_lose_pages(site, site->resident_bytes);
    lower(&store.header->memory.peak_unseen_bytes, site->at_unseen_peak_bytes);
    lower(&store.header->memory.peak_with_unseen_bytes, site->peak_resident_bytes);
}
