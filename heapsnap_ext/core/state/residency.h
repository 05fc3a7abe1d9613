// Measures how much of each site's mapped memory is in use: in the core, and from outside in the supervisor.
#pragma once

#include <stddef.h>

#include "state/layout.h"

// A range of more windows than this is measured in only that many, evenly spread.
enum { WINDOW_PAGES = 4096, MOST_WINDOWS = 256 };

// How many of up to a window's pages are resident.
typedef uint64_t page_counter(void *context, uint64_t start, uint64_t page_count);

static inline int64_t resident_bytes_of(struct hs_range range, uint64_t page_bytes, page_counter *count_pages,
                                        void *context) {
    uint64_t window_bytes = WINDOW_PAGES * page_bytes, resident_pages = 0;
    uint64_t stride = (range.end - range.start - 1) / (MOST_WINDOWS * window_bytes) + 1;
    for (uint64_t start = range.start; start < range.end; start += stride * window_bytes) {
        uint64_t size_bytes = range.end - start < window_bytes ? range.end - start : window_bytes;
        uint64_t count = count_pages(context, start, size_bytes / page_bytes);
        // A window that is only partly in use is more likely the edge of the used part than typical of its stride.
        resident_pages += count == WINDOW_PAGES ? count * stride : count;
    }
    uint64_t size_bytes = resident_pages * page_bytes;
    return size_bytes < range.end - range.start ? size_bytes : range.end - range.start;
}

// Empty ranges are passed over, and so are those that overlap or have no site: the supervisor's copy may be torn.
static inline void measure_sites(struct hs_site *sites, size_t site_count, const struct hs_range *ranges,
                                 size_t range_count, uint64_t page_bytes, page_counter *count_pages, void *context) {
    for (size_t index = 0; index < site_count; index++)
        sites[index].resident_bytes = 0;
    uint64_t last_end = 0;
    for (const struct hs_range *range = ranges; range < ranges + range_count; range++) {
        if (range->site >= site_count || range->start < last_end || range->end <= range->start || range->end >> 62)
            continue;
        last_end = range->end;
        struct hs_site *site = &sites[range->site];
        int64_t size_bytes = site->resident_bytes + resident_bytes_of(*range, page_bytes, count_pages, context);
        site->resident_bytes = size_bytes < site->reserved_bytes ? size_bytes : site->reserved_bytes;
        if (site->resident_bytes > site->peak_resident_bytes)
            site->peak_resident_bytes = site->resident_bytes;
    }
}
