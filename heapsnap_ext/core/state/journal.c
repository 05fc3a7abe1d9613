// See journal.h.
#include "state/journal.h"

#include "state/store.h"

void journal_note_batch(const struct ring_cursor *cursors, size_t count, size_t event_count, int64_t now_ns) {
    struct hs_header *header = store.header;
    // A batch that is left out looks to the reader as if it had fallen behind, and it starts over.
    if (LIKELY(now_ns >= LOAD(header->journal_until_ns)) || event_count > HS_JOURNAL_ENTRIES / 2 ||
        !store_try_reserve(HS_JOURNAL, HS_JOURNAL_ENTRIES * sizeof(uint32_t))) {
        STORE(header->journal_count, header->journal_count + HS_JOURNAL_ENTRIES);
        return;
    }
    uint32_t *journal = store.regions[HS_JOURNAL].data;
    uint64_t end = header->journal_count;
    for (const struct ring_cursor *cursor = cursors; cursor < cursors + count; cursor++)
        for (uint64_t next = cursor->ring->tail; next < cursor->head; next++)
            journal[end++ % HS_JOURNAL_ENTRIES] = cursor->ring->events[next % HS_RING_EVENTS].stack;
    PUBLISH(header->journal_count, end);
}
