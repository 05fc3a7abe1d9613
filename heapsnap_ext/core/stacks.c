// See stacks.h.
#include "stacks.h"

#include <string.h>

#include "definitions.h"
#include "session.h"
#include "store.h"
#include "table.h"
#include "verdicts.h"

// Past the limit, new stacks keep this many frames, and a sixteenth more of those are allowed.
enum { OVERFLOW_DEPTH = 3, OVERFLOW_SHARE = 16 };

// 96 bits of hash stand for the frames: the key, and the check in the value's upper half.
static PER_SESSION struct table stacks;

HOT struct path_hash extend_hash(struct path_hash hash, uint32_t frame) {
    unsigned __int128 product = (unsigned __int128)(hash.key ^ frame ^ 0xa0761d6478bd642f) * 0xe7037ed1a0b428db;
    uint64_t check = (hash.check + frame + 1) * 0xd6e8feb86659fd93;
    return (struct path_hash){(uint64_t)product ^ (uint64_t)(product >> 64), check ^ check >> 29};
}

// On a miss, `*key` is where the stack belongs.
HOT uint32_t find_stack(struct path_hash hash, uint64_t *key) {
    uint64_t value;
    for (*key = hash.key | 1; (value = table_find(&stacks, *key)); *key += 2)
        if (LIKELY(value >> 32 == hash.check >> 32))
            return (uint32_t)value;
    return HS_STACK_NONE;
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
                             struct hs_stack_record link, uint32_t limit) {
    bool ignored = session.config.asks_verdicts && is_ignored_stack(frames, length);
    if (!lock_take(&definitions_lock))
        return HS_STACK_NONE;
    uint64_t key;
    uint32_t stack = find_stack(hash, &key);
    if (!stack && store.header->stack_count < limit && stacks.count < limit) {
        stack = ignored ? HS_STACK_IGNORED : log_stack(frames, length, link);
        if (stack && !table_set(&stacks, key, hash.check >> 32 << 32 | stack))
            session_stop(HS_STOP_NO_ROOM);
    }
    lock_release(&definitions_lock);
    return stack;
}

static uint32_t define_overflow_stack(const struct path *path) {
    uint32_t frames[1 + OVERFLOW_DEPTH] = {HS_FRAME_CUT};
    uint32_t kept = path->length < OVERFLOW_DEPTH ? path->length : OVERFLOW_DEPTH;
    memcpy(frames + 1, path->frames + path->length - kept, kept * sizeof *frames);
    struct path_hash hash = {0};
    for (uint32_t index = 0; index <= kept; index++)
        hash = extend_hash(hash, frames[index]);
    uint32_t limit = session.config.max_stacks + session.config.max_stacks / OVERFLOW_SHARE;
    uint32_t stack = define_stack(frames, kept + 1, hash, (struct hs_stack_record){0}, limit);
    return stack ? stack : HS_STACK_CUT;
}

__attribute__((noinline)) static uint32_t define_path(struct path *path) {
    struct hs_stack_record link = {0};
    if (path->stack >= HS_FIRST_STACK)
        link = (struct hs_stack_record){path->stack, path->unchanged};
    path->stack = define_stack(path->frames, path->length, path->hashes[path->length], link, session.config.max_stacks);
    path->unchanged = path->length;
    if (path->stack)
        return path->stack;
    if (!session_stop_reason())
        session_flag(HS_TOO_MANY_STACKS);
    return define_overflow_stack(path);
}

uint32_t stack_of_changed_path(struct path *path) {
    uint32_t length = path->length, index = path->unchanged < length ? path->unchanged : length;
    path->unchanged = index;
    path->numbered_length = length;
    struct path_hash hash = path->hashes[index];
    while (index < length) {
        hash = extend_hash(hash, path->frames[index]);
        path->hashes[++index] = hash;
    }
    uint64_t key;
    uint32_t stack = find_stack(hash, &key);
    if (UNLIKELY(!stack))
        return define_path(path);
    path->unchanged = length;
    return path->stack = stack;
}

uint32_t stack_of_cut_path(const struct path *path, struct path *scratch, uint32_t depth) {
    scratch->length = 0;
    path_push(scratch, HS_FRAME_CUT);
    for (uint32_t index = path->length > depth ? path->length - depth : 0; index < path->length; index++)
        path_push(scratch, path->frames[index]);
    return stack_of_path(scratch);
}
