// See regions.h.
#include "holders/regions.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

enum { LINE_BYTES = 32 << 10, WINDOW_PAGES = 1024, ALWAYS_READ_BYTES = 32 << 10 };
#define PRESENT_OR_SWAPPED (3ULL << 62)

size_t region_count;
static long pagemap;

static bool ends_with(const char *line, const char *end, const char *word) {
    return (size_t)(end - line) > strlen(word) && !memcmp(end - strlen(word), word, strlen(word));
}

// A line is "start-end rwxp offset device inode name".
static void add_region(const char *line, const char *end) {
    static uintptr_t guard_end;
    const char *field = line;
    struct span span = {.start = parse_number(&field, 16)};
    field++;
    span.end = parse_number(&field, 16);
    const char *access = field + 1;
    bool is_file = memchr(line, '/', end - line), is_device = memmem(line, end - line, " /dev/", 6);
    if (access[0] != 'r') {
        guard_end = span.end;
        return;
    }
    if (region_count == MOST_REGIONS)
        frozen_end(HS_SCAN_TOO_LARGE);
    bool is_kernels = memmem(line, end - line, " [v", 3);
    bool is_data = access[1] == 'w' ? !is_device || ends_with(line, end, "/dev/zero") : !is_file && !is_kernels;
    workspace->regions[region_count++] = (struct region_of_memory){
        .span = span,
        .may_hold_pointers = is_data && access[3] == 'p',
        .is_malloc_heap = ends_with(line, end, " [heap]"),
        .is_main_stack = ends_with(line, end, " [stack]"),
        .follows_guard = guard_end == span.start && !is_file && access[1] == 'w',
    };
}

void regions_read(void) {
    char text[LINE_BYTES];
    long file = SYSCALL(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY), read_bytes;
    for (size_t held = 0; (read_bytes = SYSCALL(read, file, text + held, sizeof text - held)) > 0;) {
        char *line = text, *end = text + held + read_bytes;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1)
            add_region(line, newline);
        memmove(text, line, held = end - line);
        frozen_progress++;
    }
    if (read_bytes < 0)
        frozen_end(HS_SCAN_NO_PROC);
    pagemap = SYSCALL(openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
    SYSCALL(prctl, PR_SET_DUMPABLE, 0); // no core dump, even through a pipe; this also closes /proc/self to us
}

const struct region_of_memory *region_at(uintptr_t address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (workspace->regions[middle].span.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < region_count && workspace->regions[low].span.start <= address ? &workspace->regions[low] : NULL;
}

void visit_written_parts(struct span span, void (*visit)(struct span part, void *argument), void *argument) {
    if (span.end - span.start <= ALWAYS_READ_BYTES)
        return visit(span, argument);
    uint64_t entries[WINDOW_PAGES], page = page_bytes();
    for (uintptr_t start = span.start & -page; start < span.end; start += WINDOW_PAGES * page) {
        size_t count = (span.end - start + page - 1) / page;
        count = count < WINDOW_PAGES ? count : WINDOW_PAGES;
        if (SYSCALL(pread64, pagemap, entries, 8 * count, start / page * 8) != (long)(8 * count))
            memset(entries, 0xff, sizeof entries);
        for (size_t first = 0, last; first < count; first = last + 1) {
            for (last = first; last < count && entries[last] & PRESENT_OR_SWAPPED;)
                last++;
            uintptr_t from = start + first * page, to = start + last * page;
            if (last > first)
                visit((struct span){from > span.start ? from : span.start, to < span.end ? to : span.end}, argument);
        }
        frozen_progress++;
    }
}
