// See mappings.h.
#include "heap/mappings.h"

#include <string.h>

#include "base/table.h"
#include "heap/events.h"
#include "state/residency.h"
#include "state/store.h"

enum { REST_PER_MEASURING = 50 }; // so measuring takes a fiftieth of the time at most

// All under `lock`, which is taken before the ledger's.
static PER_SESSION struct lock lock;
static PER_SESSION struct table sites_by_stack; // one more than the index
static PER_SESSION int64_t next_measuring_ns;
// The ranges are sorted, with a gap of empty ones where the last change was: the next is usually close by.
static PER_SESSION size_t gap_start, gap_length;
static unsigned char residency[WINDOW_PAGES];

bool mappings_lock(void) { return lock_take(&lock); }
void mappings_unlock(void) { lock_release(&lock); }

static struct hs_range *slots(void) { return store.regions[HS_RANGES].data; }
static struct hs_range *range_at(size_t index) { return slots() + index + (index < gap_start ? 0 : gap_length); }
static size_t range_count(void) { return store.header->range_count - gap_length; }
static struct hs_site *sites(void) { return store.regions[HS_SITES].data; }

// The first range that ends after the address.
static size_t search(uintptr_t address) {
    size_t low = 0, high = range_count();
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (range_at(middle)->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool overlaps(size_t index, struct span span) {
    return index < range_count() && range_at(index)->start < span.end;
}

bool mappings_overlap(struct span span) { return overlaps(search(span.start), span); }

static void account(struct thread *thread, uint64_t site_index, int64_t change_bytes) {
    struct hs_site *site = &sites()[site_index];
    site->reserved_bytes += change_bytes;
    if (site->reserved_bytes > site->peak_reserved_bytes)
        site->peak_reserved_bytes = site->reserved_bytes;
    if (site->resident_bytes > site->reserved_bytes)
        site->resident_bytes = site->reserved_bytes;
    if (!session.config.pages_as_heap) {
        STORE(store.header->mapped_bytes, store.header->mapped_bytes + change_bytes);
        return;
    }
    // Each page is a block, and an event's count has 32 bits.
    const int64_t most_bytes = (int64_t)INT32_MAX * page_bytes();
    for (int64_t part_bytes; change_bytes; change_bytes -= part_bytes) {
        part_bytes = change_bytes > most_bytes ? most_bytes : change_bytes < -most_bytes ? -most_bytes : change_bytes;
        struct hs_event event = {
            .size_bytes = part_bytes, .blocks = part_bytes / (int64_t)page_bytes(), .stack = site->stack};
        events_add(thread, event, (struct hs_event){0});
    }
}

// The slots that are left behind become empty.
static void move_slots(size_t to, size_t from, size_t count) {
    memmove(slots() + to, slots() + from, count * sizeof *slots());
    size_t distance = to > from ? to - from : from - to, left_count = distance < count ? distance : count;
    memset(slots() + (to > from ? from : from + count - left_count), 0, left_count * sizeof *slots());
}

static bool widen_gap(void) {
    size_t count = store.header->range_count, more = count / 2 + 8, gap_end = gap_start + gap_length;
    if (!store_reserve(HS_RANGES, (count + more) * sizeof *slots()))
        return false;
    move_slots(gap_end + more, gap_end, count - gap_end);
    gap_length += more;
    PUBLISH(store.header->range_count, count + more);
    return true;
}

// Puts `added` ranges in the place of `removed` ones.
static bool splice(size_t index, size_t removed, const struct hs_range *pieces, size_t added) {
    if (gap_length + removed < added && !widen_gap())
        return false;
    if (index < gap_start)
        move_slots(index + gap_length, index, gap_start - index);
    else
        move_slots(gap_start, gap_start + gap_length, index - gap_start);
    memset(slots() + index + gap_length, 0, removed * sizeof *pieces);
    memcpy(slots() + index, pieces, added * sizeof *pieces);
    gap_start = index + added;
    gap_length += removed - added;
    return true;
}

void mappings_remove(struct thread *thread, struct span span) {
    size_t first = search(span.start), index = first, left_count = 0;
    struct hs_range left[2];
    for (; span.start < span.end && overlaps(index, span); index++) {
        struct hs_range range = *range_at(index);
        if (range.start < span.start)
            left[left_count++] = (struct hs_range){range.start, span.start, range.site};
        if (range.end > span.end)
            left[left_count++] = (struct hs_range){span.end, range.end, range.site};
        uintptr_t start = range.start > span.start ? range.start : span.start;
        account(thread, range.site, start - (range.end < span.end ? range.end : span.end));
    }
    if (index > first)
        splice(first, index - first, left, left_count);
}

// One more than the index, or 0 if there is no room.
static uint64_t site_of(uint32_t stack) {
    uint64_t number = table_find(&sites_by_stack, stack), count = store.header->site_count;
    if (number || !store_reserve(HS_SITES, (count + 1) * sizeof *sites()) ||
        !table_set(&sites_by_stack, stack, count + 1))
        return number;
    sites()[count].stack = stack;
    PUBLISH(store.header->site_count, count + 1);
    return count + 1;
}

void mappings_add(struct thread *thread, struct span span, uint32_t stack) {
    mappings_remove(thread, span);
    uint64_t number = stack > HS_STACK_IGNORED && span.start < span.end ? site_of(stack) : 0;
    if (!number)
        return;
    struct hs_range range = {span.start, span.end, number - 1};
    size_t index = search(span.start), first = index, end = index;
    if (index && range_at(index - 1)->end == span.start && range_at(index - 1)->site == range.site)
        range.start = range_at(--first)->start;
    if (index < range_count() && range_at(index)->start == span.end && range_at(index)->site == range.site)
        range.end = range_at(end++)->end;
    if (splice(first, end - first, &range, 1))
        account(thread, range.site, span.end - span.start);
}

static uint64_t count_resident_pages(void *unused, uint64_t start, uint64_t page_count) {
    uint64_t count = 0;
    if (!SYSCALL(mincore, start, page_count * page_bytes(), residency))
        for (size_t page = 0; page < page_count; page++)
            count += residency[page] & 1;
    return count;
}

static void measure_all(void) {
    if (session.config.pages_as_heap)
        return;
    int64_t start_ns = clock_ns();
    measure_sites(sites(), store.header->site_count, slots(), store.header->range_count, page_bytes(),
                  count_resident_pages, NULL);
    next_measuring_ns = start_ns + (clock_ns() - start_ns) * REST_PER_MEASURING;
}

void mappings_measure(void) {
    if (mappings_lock()) {
        measure_all();
        mappings_unlock();
    }
}

void mappings_measure_before_removal(struct span span) {
    size_t index = search(span.start);
    if (!overlaps(index, span))
        return;
    const struct hs_site *site = &sites()[range_at(index)->site];
    if (site->reserved_bytes > site->peak_resident_bytes && clock_ns() >= next_measuring_ns)
        measure_all();
}

void mappings_measure_if_due(void) {
    if (range_count() && clock_ns() >= next_measuring_ns)
        measure_all();
}
