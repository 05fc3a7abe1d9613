// See numbering.h.
//
// A stack's frames are not kept here. 96 bits of their hash stand for them, and the frames go to the log.
#include "stacks/numbering.h"

#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "stacks/ignore_fn.h"
#include "state/definitions.h"
#include "state/session.h"
#include "state/store.h"

// Past --max-stacks, or once the log is full, a new stack keeps only its innermost frames. Those short stacks may add a
// sixteenth to the limit, and twins another.
enum { FULL_LOG_WORDS = 64 << 20, SHORT_DEPTH = 3, SHORT_SHARE = 16, TWIN_SHARE = 8 };
enum { MOST_ALIASES = 1 << 17 };
enum { FILTER_BITS = 21, FILTERED_FROM_COUNT = 1 << 14 };

// All of these are written under the definitions' lock.
// The key is the hash's key. The value has the upper half of the hash's check, and the stack below that.
static PER_SESSION struct table stacks;
static PER_SESSION uint32_t defined_count, alias_count, path_count;
// Once the table is large, finding that a stack is new and inserting it would each wait for a cache miss. The filter
// has a bit for each known stack, and answers most look-ups of new ones. Inserting is delayed until the lock is next
// taken, so that the slot's prefetch has finished.
static PER_SESSION uint64_t *filter;
static PER_SESSION struct insertion {
    struct path_hash hash;
    uint32_t stack;
} delayed;

HOT struct path_hash extend_hash(struct path_hash hash, uint32_t frame) {
    unsigned __int128 product = (unsigned __int128)(hash.key ^ frame ^ 0xa0761d6478bd642f) * 0xe7037ed1a0b428db;
    uint64_t check = (hash.check + frame + 1) * 0xd6e8feb86659fd93;
    return (struct path_hash){(uint64_t)product ^ (uint64_t)(product >> 64), check ^ check >> 29};
}

static struct path_hash hash_innermost(const struct path *path, uint32_t count) {
    struct path_hash hash = {.key = count, .check = count}; // whole paths start from 0, and so get other hashes
    for (uint32_t index = path->length - count; index < path->length; index++)
        hash = extend_hash(hash, path->frames[index]);
    return hash;
}

// Stacks with one key and different checks take the following odd keys. On a miss, `*key` is the first free one.
HOT uint32_t search_table(struct path_hash hash, uint64_t *key) {
    uint64_t value;
    for (*key = hash.key | 1; (value = table_find(&stacks, *key)); *key += 2)
        if (LIKELY(value >> 32 == hash.check >> 32))
            return (uint32_t)value;
    return HS_STACK_NONE;
}

HOT size_t filter_bit(uint64_t check) { return check >> (64 - FILTER_BITS); }

// It misses the stack whose insertion is delayed.
HOT uint32_t find_stack(struct path_hash hash) {
    const uint64_t *bits = ACQUIRE(filter);
    size_t bit = filter_bit(hash.check);
    return bits && !(LOAD(bits[bit / 64]) >> bit % 64 & 1) ? HS_STACK_NONE : search_table(hash, &(uint64_t){0});
}

static void add_to_filter(uint64_t *bits, uint64_t check) {
    size_t bit = filter_bit(check);
    STORE(bits[bit / 64], bits[bit / 64] | 1ULL << bit % 64);
}

static void make_filter(void) {
    uint64_t *bits = memory_map((1 << FILTER_BITS) / 8);
    const struct table_slot *slots = table_slots(stacks.slots_and_shift);
    for (size_t index = 0; bits && index <= table_mask(stacks.slots_and_shift); index++)
        add_to_filter(bits, slots[index].value);
    PUBLISH(filter, bits);
}

static void finish_insertion(void) {
    uint64_t key;
    if (!delayed.stack)
        return;
    if (!search_table(delayed.hash, &key) && !table_set(&stacks, key, delayed.hash.check >> 32 << 32 | delayed.stack))
        session_stop(HS_STOP_NO_ROOM);
    else if (stacks.count == FILTERED_FROM_COUNT)
        make_filter();
    STORE(delayed.stack, HS_STACK_NONE);
}

static void insert_stack(struct path_hash hash, uint32_t stack) {
    delayed.hash = hash;
    PUBLISH(delayed.stack, stack);
    if (!filter)
        return finish_insertion();
    add_to_filter(filter, hash.check);
    __builtin_prefetch(table_slots(stacks.slots_and_shift) + table_home(stacks.slots_and_shift, hash.key | 1), 1);
}

static uint32_t log_stack(struct path *path, uint32_t window) {
    size_t count = path->length - path->logged, frame_bytes = count * definition_frame_bytes();
    struct hs_stack_record *record = definition_begin(HS_DEFINE_STACK, sizeof *record + frame_bytes);
    if (!record)
        return HS_STACK_NONE;
    path->log_number = path->log_number ? path->log_number : ++path_count;
    *record = (struct hs_stack_record){.path = path->log_number, .shared = path->logged, .window = window};
    definition_write_frames(record + 1, path->frames + path->logged, count);
    path->logged = path->length;
    path->logged_stacks++;
    return definition_commit_stack();
}

uint32_t log_twin(uint32_t stack, uint32_t thread_label) {
    if (defined_count >= session.config.max_stacks + session.config.max_stacks / TWIN_SHARE) {
        session_flag(HS_TOO_MANY_STACKS);
        return HS_STACK_CUT;
    }
    struct hs_twin_record *record = definition_begin(HS_DEFINE_TWIN, sizeof *record);
    if (!record)
        return HS_STACK_NONE;
    *record = (struct hs_twin_record){stack, thread_label};
    STORE(defined_count, defined_count + 1);
    return definition_commit_stack();
}

// HS_STACK_NONE if there are `limit` stacks already.
static uint32_t define_stack(struct path *path, struct path_hash hash, uint32_t window, uint32_t limit) {
    bool is_ignored = session.config.has_ignore_fns && is_ignored_stack(path->frames, path->length);
    if (!lock_take(&definitions_lock))
        return HS_STACK_NONE;
    finish_insertion();
    uint32_t stack = find_stack(hash);
    bool has_room = store.header->definition_words < FULL_LOG_WORDS || path->length <= 1 + SHORT_DEPTH;
    if (!stack && defined_count < limit && has_room) {
        STORE(defined_count, defined_count + 1);
        if ((stack = is_ignored ? HS_STACK_IGNORED : log_stack(path, window)))
            insert_stack(hash, stack);
    }
    lock_release(&definitions_lock);
    return stack;
}

static uint32_t define_short_stack(struct path *path) {
    uint32_t kept = path->length < SHORT_DEPTH ? path->length : SHORT_DEPTH;
    struct path_hash hash = hash_innermost(path, kept);
    uint32_t stack = find_stack(hash);
    if (stack || session_stop_reason())
        return stack ? stack : HS_STACK_CUT;
    session_flag(HS_TOO_MANY_STACKS);
    uint32_t frames[1 + SHORT_DEPTH] = {HS_FRAME_CUT};
    memcpy(frames + 1, path->frames + path->length - kept, kept * sizeof *frames);
    struct path short_path = {.frames = frames, .length = 1 + kept, .log_number = path->log_number};
    stack = define_stack(&short_path, hash, 0, session.config.max_stacks + session.config.max_stacks / SHORT_SHARE);
    path->log_number = short_path.log_number, path->logged = 0;
    return stack ? stack : HS_STACK_CUT;
}

// Lets a long path find its stack by the hash of all its frames, which costs less than hashing the innermost anew.
static void add_alias(struct path_hash hash, uint32_t stack) {
    if (LOAD(alias_count) >= MOST_ALIASES || !lock_take(&definitions_lock))
        return;
    finish_insertion();
    if (!find_stack(hash))
        insert_stack(hash, stack);
    STORE(alias_count, alias_count + 1);
    lock_release(&definitions_lock);
}

// A path that is longer than the depth is known by a window of its innermost frames. It is logged whole all the same,
// since the next stack is likely to share its outer frames.
__attribute__((noinline)) static uint32_t number_unknown_path(struct path *path) {
    uint32_t window = path->length > session.config.depth ? session.config.depth : 0;
    struct path_hash hash = window ? hash_innermost(path, window) : path->hashes[path->length];
    uint32_t stack = window ? find_stack(hash) : HS_STACK_NONE;
    if (stack)
        add_alias(path->hashes[path->length], stack);
    else
        stack = define_stack(path, hash, window, session.config.max_stacks);
    return stack ? stack : define_short_stack(path);
}

uint32_t stack_of_changed_path(struct path *path) {
    uint32_t length = path->length, index = path->unchanged < length ? path->unchanged : length;
    path->logged = path->logged < index ? path->logged : index;
    path->unchanged = path->numbered_length = length;
    struct path_hash hash = path->hashes[index];
    while (index < length) {
        hash = extend_hash(hash, path->frames[index]);
        path->hashes[++index] = hash;
    }
    uint32_t stack = find_stack(hash);
    return path->stack = LIKELY(stack) ? stack : number_unknown_path(path);
}
