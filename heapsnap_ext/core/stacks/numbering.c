// See numbering.h.
#include "stacks/numbering.h"

#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "stacks/ignore_fn.h"
#include "state/definitions.h"
#include "state/session.h"
#include "state/store.h"

// Past the limit, new stacks keep this many frames, and a sixteenth more of those are allowed.
enum { OVERFLOW_DEPTH = 3, OVERFLOW_SHARE = 16 };
enum { MOST_ALIASES = 1 << 17 };

// 96 bits of hash stand for the frames: the key, and the check in the value's upper half.
static PER_SESSION struct table stacks;
static PER_SESSION uint32_t defined_count, alias_count; // all three are written under the definitions' lock

// In a large table, a new stack would wait for a cache miss. So a bit for each key tells most new ones apart, and each
// is listed only as the lock is next taken, when its slot has arrived. Both are written under the same lock.
enum { KEY_FILTER_BITS = 21, FILTERED_FROM_COUNT = 1 << 14 };
static PER_SESSION uint64_t *filter;
static PER_SESSION struct listing {
    struct path_hash hash;
    uint32_t stack;
} waiting;

HOT struct path_hash extend_hash(struct path_hash hash, uint32_t frame) {
    unsigned __int128 product = (unsigned __int128)(hash.key ^ frame ^ 0xa0761d6478bd642f) * 0xe7037ed1a0b428db;
    uint64_t check = (hash.check + frame + 1) * 0xd6e8feb86659fd93;
    return (struct path_hash){(uint64_t)product ^ (uint64_t)(product >> 64), check ^ check >> 29};
}

// On a miss, `*key` is where the stack belongs.
HOT uint32_t probe(struct path_hash hash, uint64_t *key) {
    uint64_t value;
    for (*key = hash.key | 1; (value = table_find(&stacks, *key)); *key += 2)
        if (LIKELY(value >> 32 == hash.check >> 32))
            return (uint32_t)value;
    return HS_STACK_NONE;
}

HOT size_t filter_bit(uint64_t check) { return check >> (64 - KEY_FILTER_BITS); }

HOT uint32_t find_stack(struct path_hash hash) {
    const uint64_t *bits = ACQUIRE(filter);
    size_t bit = filter_bit(hash.check);
    return bits && !(LOAD(bits[bit / 64]) >> bit % 64 & 1) ? HS_STACK_NONE : probe(hash, &(uint64_t){0});
}

static void add_to_filter(uint64_t *bits, uint64_t check) {
    size_t bit = filter_bit(check);
    STORE(bits[bit / 64], bits[bit / 64] | 1ULL << bit % 64);
}

static void make_filter(void) {
    uint64_t *bits = memory_map((1 << KEY_FILTER_BITS) / 8);
    const struct table_slot *slots = table_slots(stacks.slots_and_shift);
    for (size_t index = 0; bits && index <= table_mask(stacks.slots_and_shift); index++)
        add_to_filter(bits, slots[index].value);
    PUBLISH(filter, bits);
}

static void list_waiting(void) {
    uint64_t key;
    if (!waiting.stack || probe(waiting.hash, &key))
        return;
    if (!table_set(&stacks, key, waiting.hash.check >> 32 << 32 | waiting.stack))
        session_stop(HS_STOP_NO_ROOM);
    else if (stacks.count == FILTERED_FROM_COUNT)
        make_filter();
    waiting.stack = HS_STACK_NONE;
}

static void list_stack(struct path_hash hash, uint32_t stack) {
    waiting = (struct listing){hash, stack};
    if (!filter)
        return list_waiting();
    add_to_filter(filter, hash.check);
    __builtin_prefetch(table_slots(stacks.slots_and_shift) + table_home(stacks.slots_and_shift, hash.key | 1), 1);
}

static uint32_t log_stack(const uint32_t *frames, uint32_t length, struct hs_stack_record link) {
    size_t frame_bytes = (length - link.shared) * sizeof *frames;
    struct hs_stack_record *record = definition_begin(HS_DEFINE_STACK, sizeof *record + frame_bytes);
    if (!record)
        return HS_STACK_NONE;
    *record = link;
    memcpy(record + 1, frames + link.shared, frame_bytes);
    definition_commit();
    PUBLISH(store.header->stack_count, store.header->stack_count + 1);
    return store.header->stack_count - 1;
}

static uint32_t define_stack(const uint32_t *frames, uint32_t length, struct path_hash hash,
                             struct hs_stack_record link, uint32_t limit, bool *is_logged) {
    bool ignored = session.config.asks_verdicts && is_ignored_stack(frames, length);
    if (!lock_take(&definitions_lock))
        return HS_STACK_NONE;
    list_waiting();
    uint32_t stack = find_stack(hash);
    if (!stack && defined_count < limit) {
        stack = ignored ? HS_STACK_IGNORED : log_stack(frames, length, link);
        *is_logged = stack >= HS_FIRST_STACK;
        defined_count++;
        if (stack)
            list_stack(hash, stack);
    }
    lock_release(&definitions_lock);
    return stack;
}

static struct path_hash hash_innermost(const struct path *path, uint32_t count) {
    struct path_hash hash = {.key = count, .check = count}; // unlike that of any whole path
    for (uint32_t index = path->length - count; index < path->length; index++)
        hash = extend_hash(hash, path->frames[index]);
    return hash;
}

static uint32_t define_overflow_stack(const struct path *path) {
    uint32_t frames[1 + OVERFLOW_DEPTH] = {HS_FRAME_CUT};
    uint32_t kept = path->length < OVERFLOW_DEPTH ? path->length : OVERFLOW_DEPTH;
    memcpy(frames + 1, path->frames + path->length - kept, kept * sizeof *frames);
    uint32_t limit = session.config.max_stacks + session.config.max_stacks / OVERFLOW_SHARE;
    struct path_hash hash = hash_innermost(path, kept);
    uint32_t stack = find_stack(hash);
    if (!stack && !session_stop_reason()) {
        session_flag(HS_TOO_MANY_STACKS);
        stack = define_stack(frames, kept + 1, hash, (struct hs_stack_record){0}, limit, &(bool){false});
    }
    return stack ? stack : HS_STACK_CUT;
}

// Spares the next such path the hashing of its innermost frames. Many paths for one stack are seldom seen again.
static void add_alias(struct path_hash hash, uint32_t stack) {
    if (LOAD(alias_count) >= MOST_ALIASES || !lock_take(&definitions_lock))
        return;
    list_waiting();
    if (!find_stack(hash))
        list_stack(hash, stack);
    STORE(alias_count, alias_count + 1);
    lock_release(&definitions_lock);
}

// A long path is logged whole, which takes only the frames that it does not share with the one before.
__attribute__((noinline)) static uint32_t define_path(struct path *path) {
    uint32_t window = path->length > session.config.depth ? session.config.depth : 0;
    struct path_hash hash = window ? hash_innermost(path, window) : path->hashes[path->length];
    struct hs_stack_record link = {path->base, path->base_shared, window};
    uint32_t stack = window ? find_stack(hash) : HS_STACK_NONE;
    bool is_logged = false;
    if (stack)
        add_alias(path->hashes[path->length], stack);
    else
        stack = define_stack(path->frames, path->length, hash, link, session.config.max_stacks, &is_logged);
    if (is_logged)
        path->base = stack, path->base_shared = path->length;
    return stack ? stack : define_overflow_stack(path);
}

uint32_t stack_of_changed_path(struct path *path) {
    uint32_t length = path->length, index = path->unchanged < length ? path->unchanged : length;
    path->base_shared = path->base_shared < index ? path->base_shared : index;
    path->unchanged = path->numbered_length = length;
    struct path_hash hash = path->hashes[index];
    while (index < length) {
        hash = extend_hash(hash, path->frames[index]);
        path->hashes[++index] = hash;
    }
    uint32_t stack = find_stack(hash);
    if (UNLIKELY(!stack))
        return path->stack = define_path(path);
    if (LIKELY(length <= session.config.depth && stack >= HS_FIRST_STACK))
        path->base = stack, path->base_shared = length;
    return path->stack = stack;
}
