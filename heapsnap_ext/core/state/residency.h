// Counts the resident pages of a span in bounded time: in the core, and from outside in the supervisor.
#pragma once

#include <stdint.h>

// A span of more windows than this is measured in only that many, evenly spread.
enum { WINDOW_PAGES = 4096, MOST_WINDOWS = 256 };

// How many of up to a window's pages are resident.
typedef uint64_t page_counter(void *context, uint64_t start, uint64_t page_count);

static inline uint64_t resident_bytes_of(uint64_t first, uint64_t end, uint64_t page_bytes, page_counter *count_pages,
                                         void *context) {
    uint64_t window_bytes = WINDOW_PAGES * page_bytes, resident_pages = 0;
    uint64_t stride = (end - first - 1) / (MOST_WINDOWS * window_bytes) + 1;
    for (uint64_t start = first; start < end; start += stride * window_bytes) {
        uint64_t size_bytes = end - start < window_bytes ? end - start : window_bytes;
        uint64_t count = count_pages(context, start, size_bytes / page_bytes);
        // A window that is only partly in use is more likely the edge of the used part than typical of its stride.
        resident_pages += count == WINDOW_PAGES ? count * stride : count;
    }
    uint64_t size_bytes = resident_pages * page_bytes;
    return size_bytes < end - first ? size_bytes : end - first;
}
