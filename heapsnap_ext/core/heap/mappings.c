// See mappings.h.
#include "heap/mappings.h"

#include "base/table.h"
#include "heap/events.h"
#include "heap/ranges.h"
#include "heap/unseen.h"
#include "state/store.h"

enum { KIND_BITS = 3 };

PER_SESSION struct lock mappings_guard;
static PER_SESSION struct table site_numbers; // by stack and kind, one more than the index; under the lock

struct hs_site *mappings_site(size_t index) { return (struct hs_site *)store.regions[HS_SITES].data + index; }

static bool overlaps(size_t index, struct span span) {
    return span.start < span.end && index < range_count() && range_at(index)->start < span.end;
}

const struct hs_range *mappings_find(struct span span) {
    size_t index = ranges_search(span.start);
    return overlaps(index, span) ? range_at(index) : NULL;
}

// Each page is a block, and an event's count has 32 bits.
static void count_as_heap(struct thread *thread, uint32_t stack, int64_t change_bytes) {
    const int64_t most_bytes = (int64_t)INT32_MAX * page_bytes();
    for (int64_t part_bytes; change_bytes; change_bytes -= part_bytes) {
        part_bytes = change_bytes > most_bytes ? most_bytes : change_bytes < -most_bytes ? -most_bytes : change_bytes;
        struct hs_event event = {
            .size_bytes = part_bytes, .blocks = part_bytes / (int64_t)page_bytes(), .stack = stack};
        events_add(thread, event, (struct hs_event){0});
    }
}

static void account(struct thread *thread, struct hs_site *site, int64_t change_bytes) {
    site->reserved_bytes += change_bytes;
    if (site->reserved_bytes > site->peak_reserved_bytes)
        site->peak_reserved_bytes = site->reserved_bytes;
    if (site->resident_bytes > site->reserved_bytes)
        unseen_lose_pages(site, site->resident_bytes - site->reserved_bytes);
    if (session.config.pages_as_heap)
        count_as_heap(thread, site->stack, change_bytes);
    else if (is_unseen_kind(site->kind))
        STORE(store.header->mapped_bytes, store.header->mapped_bytes + change_bytes);
}

void mappings_remove(struct thread *thread, struct span span) {
    size_t first = ranges_search(span.start), index = first, left_count = 0;
    struct hs_range left[2];
    for (; overlaps(index, span); index++) {
        struct hs_range range = *range_at(index);
        if (range.start < span.start)
            left[left_count++] = (struct hs_range){range.start, span.start, range.site};
        if (range.end > span.end)
            left[left_count++] = (struct hs_range){span.end, range.end, range.site};
        uintptr_t start = range.start > span.start ? range.start : span.start;
        account(thread, mappings_site(range.site), start - (range.end < span.end ? range.end : span.end));
    }
    if (index > first)
        ranges_splice(first, index - first, left, left_count);
}

// One more than the index, or 0 if there is no room.
static uint64_t site_number(uint32_t stack, enum hs_mapping_kind kind) {
    uint64_t key = stack << KIND_BITS | kind, number = table_find(&site_numbers, key), count = store.header->site_count;
    if (number || !store_reserve(HS_SITES, (count + 1) * sizeof(struct hs_site)) ||
        !table_set(&site_numbers, key, count + 1))
        return number;
    *mappings_site(count) = (struct hs_site){.stack = stack, .kind = kind};
    PUBLISH(store.header->site_count, count + 1);
    return count + 1;
}

void mappings_add(struct thread *thread, struct span span, uint32_t stack, enum hs_mapping_kind kind) {
    mappings_remove(thread, span);
    kind = stack == HS_STACK_IGNORED ? HS_UNCOUNTED : kind;
    uint64_t number = stack && span.start < span.end ? site_number(stack, kind) : 0;
    if (!number)
        return;
    struct hs_range range = {span.start, span.end, number - 1};
    size_t index = ranges_search(span.start), first = index, end = index;
    if (index && range_at(index - 1)->end == span.start && range_at(index - 1)->site == range.site)
        range.start = range_at(--first)->start;
    if (index < range_count() && range_at(index)->start == span.end && range_at(index)->site == range.site)
        range.end = range_at(end++)->end;
    if (ranges_splice(first, end - first, &range, 1))
        account(thread, mappings_site(range.site), span.end - span.start);
}

void mappings_mark_arena(uintptr_t address) {
    if (!LOAD(store.header->mapped_bytes) || !mappings_lock())
        return;
    const struct hs_range *range = mappings_find((struct span){address, address + 1});
    struct hs_site *site = range ? mappings_site(range->site) : NULL;
    if (site && is_unseen_kind(site->kind)) {
        unseen_forget(site);
        STORE(store.header->mapped_bytes, store.header->mapped_bytes - site->reserved_bytes);
        site->kind = HS_ARENA;
    }
    mappings_unlock();
}

void mappings_mend(void) {
    if (lock_is_mine(&mappings_guard) && ranges_are_whole())
        mappings_unlock();
}
