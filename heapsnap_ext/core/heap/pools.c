// See pools.h.
#include "heap/pools.h"

#include "base/memory.h"
#include "heap/capture.h"
#include "heap/events.h"
#include "heap/mappings.h"

enum { HINT_BITS = 12 };
enum membership { IN_POOL, IN_HOST, MEMBERSHIPS };

struct piece {
    struct link {
        struct piece *next, **previous;
    } links[MEMBERSHIPS];
    struct pool *pool;
    struct host *host; // NULL if it lies in none
    uint64_t key;
    uint64_t size_bytes : 64 - HS_STACK_BITS, stack : HS_STACK_BITS;
};

struct host {
    struct piece *pieces;
    uint64_t key;
    uintptr_t start;
    struct block block;
    uint64_t taken_bytes, most_taken_bytes;
};

// It lasts as long as it has pieces.
struct pool {
    struct piece *pieces;
    uintptr_t name;
    uint64_t serial;
};

// All under `lock`, which is taken before the core's other locks.
static PER_SESSION struct lock lock;
static PER_SESSION struct table pools, pieces, hosts;
static PER_SESSION uint64_t pool_count;
// A search for a host is slow, so each page remembers the last one's result: the host's key, or this bit and the serial
// of the pool that found none.
static PER_SESSION struct table hints;
#define HOSTLESS (1ULL << 63)

static uint64_t pool_key(uintptr_t name) { return ~name | 1ULL << 63; }
static uint64_t piece_key(uintptr_t scope, uintptr_t address) { return pool_key(scope * 0xd6e8feb86659fd93 ^ address); }
static uint64_t host_key(enum domain domain, uintptr_t address) {
    return address >> granule_bits(domain) << 2 | domain;
}

static void join(struct piece **list, struct piece *piece, enum membership membership) {
    piece->links[membership] = (struct link){*list, list};
    if (*list)
        (*list)->links[membership].previous = &piece->links[membership].next;
    *list = piece;
}

static void leave(struct piece *piece, enum membership membership) {
    struct link link = piece->links[membership];
    *link.previous = link.next;
    if (link.next)
        link.next->links[membership].previous = link.previous;
}

// A zeroed record that the table now lists, or NULL.
static void *enrol(struct table *table, uint64_t key, size_t size_bytes) {
    void *record = memory_take(size_bytes);
    if (record && table_set(table, key, (uintptr_t)record))
        return record;
    memory_give_back(record, size_bytes);
    return NULL;
}

static void discard(struct table *table, uint64_t key, size_t size_bytes) {
    memory_give_back((void *)table_remove(table, key), size_bytes);
}

// The side that loses bytes comes first, so that the heap is never too large in between.
static void count_piece(struct thread *thread, const struct piece *piece, int sign) {
    int64_t size_bytes = sign * (int64_t)piece->size_bytes;
    struct hs_event own = {.size_bytes = size_bytes, .blocks = sign, .stack = piece->stack}, hosts = {0};
    if (piece->host) {
        piece->host->taken_bytes += size_bytes;
        hosts = (struct hs_event){.size_bytes = -size_bytes, .stack = piece->host->block.stack};
        (sign > 0 ? &hosts : &own)->kind = HS_EVENT_RESIZED;
        if (piece->host->taken_bytes > piece->host->most_taken_bytes) {
            piece->host->most_taken_bytes = piece->host->taken_bytes;
            own.kind = HS_EVENT_FILLS_POOL;
        }
    }
    events_add(thread, sign > 0 ? hosts : own, sign > 0 ? own : hosts);
}

static void remove_piece(struct thread *thread, struct piece *piece) {
    if (!piece)
        return;
    struct pool *pool = piece->pool;
    count_piece(thread, piece, -1);
    leave(piece, IN_POOL);
    if (piece->host)
        leave(piece, IN_HOST);
    discard(&pieces, piece->key, sizeof *piece);
    if (!pool->pieces)
        discard(&pools, pool_key(pool->name), sizeof *pool);
}

static struct host *search_host(enum domain domain, uintptr_t address) {
    uintptr_t start = blocks_find_around(domain, address);
    uint64_t key = host_key(domain, start);
    struct host *host = start ? (struct host *)table_find(&hosts, key) : NULL;
    if (!start || host || !(host = enrol(&hosts, key, sizeof *host)))
        return host;
    *host = (struct host){.key = key, .start = start, .block = blocks_take(domain, start)};
    struct block marker = {.stack = HS_STACK_IGNORED, .size_bytes = host->block.size_bytes}, stale[MOST_STALE];
    blocks_put(domain, start, marker, stale);
    return host;
}

static struct host *find_host(const struct pool *pool, uintptr_t address, uint64_t size_bytes) {
    uint64_t page = address >> HINT_BITS | 1ULL << 63, hint = table_find(&hints, page);
    if (hint == (HOSTLESS | pool->serial))
        return NULL;
    struct host *host = hint ? (struct host *)table_find(&hosts, hint) : NULL;
    if (!host || address - host->start >= host->block.size_bytes) {
        host = search_host(DOMAIN_MALLOC, address) ?: search_host(DOMAIN_BUILT_IN, address);
        if (!host)
            mappings_mark_arena(address);
        table_set(&hints, page, host ? host->key : HOSTLESS | pool->serial);
    }
    bool is_counted = host && host->block.stack > HS_STACK_IGNORED;
    return is_counted && size_bytes <= host->block.size_bytes - host->taken_bytes ? host : NULL;
}

static void add_piece(struct thread *thread, uint64_t key, uintptr_t name, uintptr_t address, uint64_t size_bytes,
                      uint32_t stack) {
    struct pool *pool = (struct pool *)table_find(&pools, pool_key(name));
    pool = pool ? pool : enrol(&pools, pool_key(name), sizeof *pool);
    struct piece *piece = pool ? enrol(&pieces, key, sizeof *piece) : NULL;
    if (!piece) {
        session_stop(HS_STOP_NO_ROOM);
        return;
    }
    if (!pool->pieces)
        *pool = (struct pool){.name = name, .serial = ++pool_count};
    struct host *host = find_host(pool, address, size_bytes);
    *piece = (struct piece){.pool = pool, .host = host, .key = key, .size_bytes = size_bytes, .stack = stack};
    join(&pool->pieces, piece, IN_POOL);
    if (host)
        join(&host->pieces, piece, IN_HOST);
    count_piece(thread, piece, 1);
}

// Samples and pages already stand for the memory that pools are made of, and cannot be divided.
static bool counts_pools(void) {
    const struct hs_config *config = &session.config;
    return config->heap && !config->sample_bytes && !config->pages_as_heap && !session.counts_only;
}

void pools_add(struct thread *thread, uintptr_t scope, uintptr_t pool, uintptr_t address, uint64_t size_bytes,
               const struct caller *caller) {
    if (!address || size_bytes >> (64 - HS_STACK_BITS) || !counts_pools())
        return;
    uint32_t stack = LOAD(session.pauses) > 0 ? HS_STACK_NONE : capture_stack(thread, caller);
    if (!lock_take(&lock))
        return;
    remove_piece(thread, (struct piece *)table_find(&pieces, piece_key(scope, address)));
    if (stack > HS_STACK_IGNORED)
        add_piece(thread, piece_key(scope, address), pool, address, size_bytes, stack);
    lock_release(&lock);
}

void pools_remove(struct thread *thread, uintptr_t scope, uintptr_t address) {
    if (!lock_take(&lock))
        return;
    remove_piece(thread, (struct piece *)table_find(&pieces, piece_key(scope, address)));
    lock_release(&lock);
}

void pools_clear(struct thread *thread, uintptr_t name) {
    if (!lock_take(&lock))
        return;
    for (struct pool *pool; (pool = (struct pool *)table_find(&pools, pool_key(name))) && pool->pieces;)
        remove_piece(thread, pool->pieces);
    lock_release(&lock);
}

struct block pools_release_host(struct thread *thread, uintptr_t address, struct block block) {
    if (block.stack != HS_STACK_IGNORED || !LOAD(hosts.count) || !lock_take(&lock))
        return block;
    struct host *host = (struct host *)(table_find(&hosts, host_key(DOMAIN_BUILT_IN, address))
                                            ?: table_find(&hosts, host_key(DOMAIN_MALLOC, address)));
    if (host) {
        while (host->pieces)
            remove_piece(thread, host->pieces);
        block = host->block;
        discard(&hosts, host->key, sizeof *host);
    }
    lock_release(&lock);
    return block;
}
