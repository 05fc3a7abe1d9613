// See ranges.h.
#include "heap/ranges.h"

#include <string.h>

#include "state/store.h"

// There is a gap of empty slots where the last change was, as the next is usually close by.
static PER_SESSION size_t gap_start, gap_length;
static PER_SESSION bool is_splicing;

static struct hs_range *slots(void) { return store.regions[HS_RANGES].data; }

size_t range_count(void) { return store.header->range_count - gap_length; }
const struct hs_range *range_at(size_t index) { return slots() + index + (index < gap_start ? 0 : gap_length); }

size_t ranges_search(uintptr_t address) {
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

bool ranges_splice(size_t index, size_t removed, const struct hs_range *pieces, size_t added) {
    STORE(is_splicing, true);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool is_done = splice(index, removed, pieces, added);
    PUBLISH(is_splicing, false);
    return is_done;
}

bool ranges_are_whole(void) { return !is_splicing; }
