// See search.h.
#include "holders/search.h"

#include "holders/garbage.h"
#include "holders/native_roots.h"
#include "holders/python_objects.h"
#include "holders/python_roots.h"
#include "holders/regions.h"
#include "holders/tally.h"

enum { GROUP_WORDS = 512, LINE_BYTES = 64, EMPTY_BYTES_BYTES = 33 };
enum { LARGE_BYTES = 64 << 10, PROBES = 64, PREFETCHED_WORDS = 12, LEAST_OBJECT_BYTES = 32, MOST_OLDER = 1 << 30 };

static uint32_t followed_count, prefetched_count, doubts_done;
static uint32_t *postponed, postponed_count; // large blocks that seem to hold no pointers

static bool seems_to_hold_pointers(struct span span) {
    const uintptr_t *words = (uintptr_t *)((span.start + 7) & -8);
    size_t stride = ((span.end - span.start) / 8 / PROBES - 2) | 1; // odd, so that it meets each field of a record
    for (size_t probe = 0; probe < PROBES; probe++)
        if (node_at(words[probe]) || node_at(words[probe * stride]))
            return true;
    return false;
}

// Numbers and text are rarely within the heap's addresses, so most of a large block is passed over in groups.
static void follow_part(struct span part, void *node) {
    const struct span heap = nodes.span;
    for (part.start = (part.start + 7) & -8; part.end >= part.start + 8 * GROUP_WORDS; part.start += 8 * GROUP_WORDS) {
        bool has_any = false;
#pragma GCC unroll 8
        for (size_t index = 0; index < GROUP_WORDS; index++)
            has_any |= span_holds(heap, ((uintptr_t *)part.start)[index]);
        if (has_any)
            follow_words((struct span){part.start, part.start + 8 * GROUP_WORDS}, source_of(node));
    }
    follow_words(part, source_of(node));
}

static void follow_contents(void *node) { visit_written_parts(span_of_node(node), follow_part, node); }

// Each of the three is needed to find the next: a node, its block, and what the block points to.
HOT void prefetch_queued(const uint32_t *queued) {
    const struct node *later = &nodes.all[queued[LOOK_AHEAD * 5 / 8]], *soon = &nodes.all[queued[LOOK_AHEAD / 4]];
    __builtin_prefetch(&nodes.all[queued[LOOK_AHEAD]]);
    if (!later->is_opaque) {
        __builtin_prefetch((char *)(uintptr_t)later->address);
        __builtin_prefetch((char *)(uintptr_t)later->address + LINE_BYTES - 16);
    }
    if (!soon->is_opaque && !(soon->is_object && python_types[soon->type].shape <= SHAPE_STRING) &&
        soon->size_bytes < LARGE_BYTES)
        prefetch_targets(soon, PREFETCHED_WORDS);
}

// Any read of a block may fault, and then this is called again. So each step is counted, in memory, before it is made.
static void follow_queue(void *unused) {
    while (followed_count < claims.count) {
        if (prefetched_count <= followed_count && followed_count + 1 + LOOK_AHEAD < claims.count) {
            prefetched_count = followed_count + 1;
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
            prefetch_queued(claims.queue + prefetched_count);
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
        }
        struct node *node = &nodes.all[claims.queue[followed_count++]];
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        frozen_progress++;
        if (node->is_opaque)
            continue;
        // A `bytes` may hold pointers too, as when ctypes or struct packs them.
        bool is_data = node->is_object
                           ? python_types[node->type].shape == SHAPE_LEAF && node->size_bytes >= EMPTY_BYTES_BYTES + 8
                           : node->size_bytes >= LARGE_BYTES && !seems_to_hold_pointers(span_of_node(node));
        if (is_data)
            postponed[postponed_count++] = number_of_node(node);
        else if (node->is_object)
            follow_object(node);
        else if (node->size_bytes < LARGE_BYTES)
            follow_words(span_of_node(node), source_of(node));
        else
            follow_contents(node);
    }
}

// Everything that the claimed nodes are sure to keep.
static void follow_sure_references(void) {
    while (!frozen_try(follow_queue, NULL))
        claims.has_gaps = true;
}

static void follow_all_references(void) {
    follow_sure_references();
    while (doubts_done < claims.doubt_count) {
        for (uint32_t count = claims.doubt_count; doubts_done < count; doubts_done++) {
            struct node *node = &nodes.all[claims.doubts[doubts_done]];
            if (!node->path)
                claim(node, source_of(&nodes.all[node->parent]));
        }
        follow_sure_references();
    }
}

static bool is_all_claimed(void) { return claims.count == nodes.count; }

static void follow_postponed(void) {
    while (postponed_count && !is_all_claimed()) {
        claims.has_gaps |= !frozen_try(follow_contents, &nodes.all[postponed[--postponed_count]]);
        follow_all_references();
    }
}

static void follow_slack_of(void *node) { follow_words(slack_of_node(node), source_of(node)); }

static void follow_slack(void) {
    for (uint32_t index = 0; index < claims.count && !is_all_claimed(); index++, frozen_progress++) {
        struct node *node = &nodes.all[claims.queue[index]];
        __builtin_prefetch(&nodes.all[claims.queue[index + LOOK_AHEAD]]);
        __builtin_prefetch((void *)span_of_node(&nodes.all[claims.queue[index + LOOK_AHEAD / 2]]).end);
        if (!node->is_object && !node->is_opaque)
            frozen_try(follow_slack_of, node);
        if (index + 1 == claims.count) {
            follow_all_references();
            follow_postponed();
        }
    }
}

static void search_from_python(void) {
    python_roots_find();
    for (enum whose whose = USERS; whose <= LIBRARIES; whose++) {
        python_roots_claim_modules(whose);
        follow_sure_references();
        python_roots_claim_locals(whose);
        follow_sure_references();
    }
    claims.notes_sharing = false;
    garbage_find();
    follow_all_references();
    python_roots_claim_temporaries();
    follow_all_references();
}

static void search_from_native_roots(void) {
    native_roots_claim_variables(true);
    follow_all_references();
    native_roots_claim_variables(false);
    follow_all_references();
    claims.notes_sharing = false;
    native_roots_claim_threads();
    follow_all_references();
    // In a Python, the large blocks are arrays of numbers, and what is left now is mostly garbage.
    if (!python_types)
        follow_postponed();
    if (!is_all_claimed())
        native_roots_claim_rest();
    follow_all_references();
}

static void claim_unreached(void) {
    garbage_claim();
    follow_all_references();
    for (struct node *node = nodes.all + 1; !is_all_claimed() && python_types && node <= nodes.all + nodes.block_count;
         node++)
        if (!node->path && node->is_object && reference_count(object_of(node)) == INT64_MAX)
            claim(node, root_source(root_path(HS_STEP_INTERPRETER, 0)));
    follow_all_references();
    follow_postponed();
    follow_slack();
    if (is_all_claimed())
        return;
    // Objects first, so that their parts count for their types.
    uint32_t path = root_path(HS_STEP_UNREACHED, 0);
    bool had_gaps = claims.has_gaps;
    for (struct node *node = nodes.all + 1; python_types && node <= nodes.all + nodes.block_count; node++)
        if (!node->path && node->is_object)
            claim(node, root_source(path));
    follow_all_references();
    for (struct node *node = nodes.all + 1; node <= nodes.all + nodes.block_count; node++)
        if (!node->path)
            claim_block(node, root_source(path));
    claims.has_gaps = had_gaps;
}

int search_heap(void *shared) {
    frozen_begin(shared);
    regions_read();
    bool has_python = workspace->has_python;
    uint64_t most_older = has_python && workspace->misses_blocks ? workspace->rss_bytes / LEAST_OBJECT_BYTES : 0;
    nodes_list(most_older < MOST_OLDER ? most_older : MOST_OLDER);
    paths_init();
    claims_init();
    postponed = frozen_allocate(nodes.capacity + 1, sizeof *postponed);
    if (has_python)
        python_types_init();
    native_roots_find();
    claims.notes_sharing = true;
    if (has_python)
        search_from_python();
    search_from_native_roots();
    claim_unreached();
    write_result();
    frozen_end(claims.has_gaps ? HS_SCAN_UNREADABLE : HS_SCAN_WHOLE);
}
