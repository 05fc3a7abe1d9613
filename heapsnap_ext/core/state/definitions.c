// See definitions.h.
#include "state/definitions.h"

#include <string.h>

#include "base/table.h"
#include "state/session.h"
#include "state/store.h"

enum { MOST_PAYLOAD_BYTES = (1 << 24) - 1, MOST_LABELS = 100000, MOST_FRAMES = 400000 };

PER_SESSION struct lock definitions_lock;
static PER_SESSION struct table owners, frames;
static PER_SESSION uint32_t owner_count, frame_count, label_count;

static uint32_t *word_at(uint64_t index) { return (uint32_t *)store.regions[HS_DEFINITIONS].data + index; }

static size_t record_words(size_t payload_bytes) { return 1 + (payload_bytes + 3) / 4; }

void *definition_begin(enum hs_definition type, size_t payload_bytes) {
    uint64_t start = store.header->definition_words, end = start + record_words(payload_bytes);
    if (payload_bytes > MOST_PAYLOAD_BYTES || !store_reserve(HS_DEFINITIONS, 4 * end))
        return NULL;
    *word_at(end - 1) = 0;
    *word_at(start) = type | payload_bytes << 8;
    return word_at(start + 1);
}

void definition_commit(void) {
    uint64_t start = store.header->definition_words;
    PUBLISH(store.header->definition_words, start + record_words(*word_at(start) >> 8));
}

unsigned definition_frame_bytes(void) { return hs_frame_bytes(HS_FIRST_FRAME + frame_count); }

void definition_write_frames(void *to, const uint32_t *stack_frames, size_t count) {
    if (definition_frame_bytes() == sizeof(uint8_t))
        for (size_t index = 0; index < count; index++)
            ((uint8_t *)to)[index] = stack_frames[index];
    else if (definition_frame_bytes() == sizeof(uint16_t))
        for (size_t index = 0; index < count; index++)
            ((uint16_t *)to)[index] = stack_frames[index];
    else
        memcpy(to, stack_frames, count * sizeof *stack_frames);
}

uint32_t definition_commit_stack(void) {
    definition_commit();
    PUBLISH(store.header->stack_count, store.header->stack_count + 1);
    return store.header->stack_count - 1;
}

// A program that keeps making new code must not make the state grow for ever.
static bool is_below_limit(uint32_t count) {
    if (count < session.config.max_stacks && count < MOST_FRAMES)
        return true;
    session_flag(HS_TOO_MANY_STACKS);
    return false;
}

uint32_t definition_commit_owner(void) {
    const uint32_t *record = word_at(store.header->definition_words);
    size_t words = record_words(*record >> 8);
    uint64_t key = 0;
    for (size_t index = 0; index < words; index++)
        key = (key ^ key >> 31 ^ record[index]) * 0xd6e8feb86659fd93;
    // A value is a number and, above it, where its record stands.
    for (uint64_t value; (value = table_find(&owners, key |= 1)); key += 2)
        if (*word_at(value >> 32) == *record && !memcmp(word_at(value >> 32), record, 4 * words))
            return (uint32_t)value;
    if (!is_below_limit(owner_count))
        return 0;
    uint64_t start = store.header->definition_words;
    definition_commit();
    table_set(&owners, key, start << 32 | ++owner_count);
    return owner_count;
}

uint32_t define_frame(uint32_t owner, uint32_t place) {
    uint64_t key = (uint64_t)owner << 32 | place;
    uint32_t frame = owner ? table_find(&frames, key) : HS_FRAME_CUT;
    if (frame)
        return frame;
    struct hs_frame_record *record =
        is_below_limit(frame_count) ? definition_begin(HS_DEFINE_FRAME, sizeof *record) : NULL;
    if (!record)
        return HS_FRAME_CUT;
    *record = (struct hs_frame_record){owner, place};
    definition_commit();
    frame = HS_FIRST_FRAME + frame_count++;
    table_set(&frames, key, frame);
    return frame;
}

static bool append(enum hs_definition type, const void *payload, size_t payload_bytes) {
    void *room = definition_begin(type, payload_bytes);
    if (room) {
        memcpy(room, payload, payload_bytes);
        definition_commit();
    }
    return room;
}

bool define_record(enum hs_definition type, const void *payload, size_t payload_bytes) {
    if (!lock_take(&definitions_lock))
        return false;
    bool appended = append(type, payload, payload_bytes);
    lock_release(&definitions_lock);
    return appended;
}

uint32_t define_label(const char *text, size_t size_bytes) {
    if (!lock_take(&definitions_lock))
        return 0;
    uint32_t label = label_count < MOST_LABELS && append(HS_DEFINE_LABEL, text, size_bytes) ? ++label_count : 0;
    lock_release(&definitions_lock);
    return label;
}

// A table lists a number only once its record is committed, so only the counts can be behind the log.
void definitions_mend(void) {
    if (!lock_is_mine(&definitions_lock))
        return;
    uint32_t stack_count = HS_FIRST_STACK;
    owner_count = frame_count = label_count = 0;
    for (uint64_t word = 0; word < store.header->definition_words; word += record_words(*word_at(word) >> 8)) {
        enum hs_definition type = *word_at(word) & 0xff;
        stack_count += type == HS_DEFINE_STACK || type == HS_DEFINE_TWIN;
        owner_count += type == HS_DEFINE_MODULE || type == HS_DEFINE_FUNCTION;
        frame_count += type == HS_DEFINE_FRAME;
        label_count += type == HS_DEFINE_LABEL;
    }
    PUBLISH(store.header->stack_count, stack_count);
    lock_release(&definitions_lock);
}
