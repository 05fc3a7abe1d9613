// See claims.h.
#include "holders/claims.h"

#include "holders/python_types.h"
#include "holders/regions.h"

enum { SMALL_LEAF_BYTES = 256, LEAST_LINKED_BYTES = 16 };

struct claims claims;

void claims_init(void) {
    claims.queue = frozen_allocate(nodes.capacity + LOOK_AHEAD + 1, sizeof *claims.queue);
    frozen_expect_full(claims.queue, nodes.block_count * sizeof *claims.queue);
    claims.doubts = frozen_allocate(nodes.capacity + 1, sizeof *claims.doubts);
}

// A reference back to the holder, or to something else that it keeps, is no second holder.
static void note_sharing(struct node *node, struct source source, struct step step) {
    if (!claims.notes_sharing || node->is_shared)
        return;
    struct holder_path *own = &paths[node->path];
    uint32_t other = paths[source.path].named_part;
    if (path_is_within(other, own->named_part))
        return;
    bool is_named = other == source.path && step.kind > HS_STEP_ITEM;
    if (source.node && node->parent == number_of_node(source.node) && (!is_named || own->name == step.name))
        return;
    if (is_named && !own->shared_with)
        other = path_after(other, step, node->type);
    node->is_shared = true;
    claims.has_sharing = true;
    own->shared_with = own->shared_with ?: other;
}

static void settle(struct node *node, struct source source, uint32_t path) {
    node->path = path;
    node->parent = source.node ? number_of_node(source.node) : 0;
    queue_node(node);
    frozen_progress++;
}

void join_owner(struct node *node, struct node *owner) { settle(node, source_of(owner), owner->path); }

void reserve_node(struct node *node, uint32_t path) {
    node->path = path;
    node->parent = 0;
}

// Roots whose inner structure tells a user nothing.
static bool is_flat(uint32_t path) { return paths[path].kind == HS_STEP_UNREACHED; }

// Many refer to a module, a class, a plain function or a short string, and that makes none of them a second holder.
static bool is_common(const struct node *node) {
    enum shape shape = python_types[node->type].shape;
    return node->is_namespace || shape == SHAPE_MODULE || shape == SHAPE_CLASS || shape == SHAPE_CODE ||
           (shape == SHAPE_FUNCTION && !python_functions.closure_of(object_of(node))) ||
           (shape <= SHAPE_STRING && node->size_bytes < SMALL_LEAF_BYTES);
}

void claim_object(struct node *node, struct source source, struct step step) {
    if (node->path) {
        if (!node->is_code && !is_common(node))
            note_sharing(node, source, step);
        return;
    }
    // Most of what a library holds is code and short strings, which need no paths of their own.
    enum shape shape = python_types[node->type].shape;
    bool is_trifle = shape <= SHAPE_STRING && node->size_bytes < SMALL_LEAF_BYTES && step.kind != HS_STEP_ITEM &&
                     paths[source.path].count <= 1;
    node->is_code = shape == SHAPE_CODE || (source.node && source.node->is_code);
    if (is_trifle || node->is_code || is_flat(source.path))
        return settle(node, source, source.path);
    uint32_t path = path_after(source.path, step, node->type);
    paths[path].count++;
    settle(node, source, path);
}

void claim_block(struct node *node, struct source source) {
    if (node->path)
        return note_sharing(node, source, (struct step){.kind = HS_STEP_BLOCK});
    node->is_examined = true;
    node->type = source.node ? source.node->type : 0;
    if (node->type || is_flat(source.path) || paths[source.path].kind == HS_STEP_INTERPRETER)
        return settle(node, source, source.path);
    // The nodes of a list or a tree may come from many stacks, but are of one size.
    bool is_link = source.node && source.node->size_bytes == node->size_bytes && node->size_bytes >= LEAST_LINKED_BYTES;
    uint32_t path = is_link ? source.path : path_after(source.path, (struct step){HS_STEP_BLOCK, node->stack}, 0);
    paths[path].count++;
    settle(node, source, path);
}

void claim(struct node *node, struct source source) {
    if (is_object(node))
        claim_object(node, source, (struct step){.kind = HS_STEP_ITEM});
    else
        claim_block(node, source);
}

void doubt(struct node *node, struct node *owner) {
    if (node->path || node->is_doubted)
        return;
    node->is_doubted = true;
    node->parent = number_of_node(owner);
    claims.doubts[claims.doubt_count++] = number_of_node(node);
}

struct node *node_for_word(uintptr_t word) {
    struct node *node = node_at(word);
    if (!node || !is_object(node))
        return node;
    // A word inside an object is mostly stale, or a link of the collector's. But C code may keep a str by its text.
    uintptr_t offset = (word & ~(uintptr_t)REFERENCE_TAG_BITS) - (uintptr_t)object_of(node);
    return !offset || (offset == python.layout.ascii_data && python_types[node->type].shape == SHAPE_STRING) ? node
                                                                                                             : NULL;
}

// An object that the collector can traverse has named its references, so its other words may be stale or borrowed.
static bool is_doubtful(const struct node *node, uintptr_t word, const struct node *owner) {
    if (!owner || !owner->type)
        return false;
    if (node->is_object)
        return python_types[owner->type].traverse || python_types[node->type].shape == SHAPE_WEAKREF;
    return word != node->address && !node->is_padded;
}

void follow_words(struct span span, struct source source) {
    const struct span heap = nodes.span;
    for (const uintptr_t *word = (uintptr_t *)((span.start + 7) & -8); (uintptr_t)(word + 1) <= span.end; word++) {
        if ((uintptr_t)(word + LOOK_AHEAD + 1) <= span.end)
            prefetch_target(word[LOOK_AHEAD]);
        struct node *node = span_holds(heap, *word) ? node_for_word(*word) : NULL;
        if (!node || node == source.node)
            continue;
        if (is_doubtful(node, *word, source.node))
            doubt(node, source.node);
        else if (!node->path || *word == node->address || node->is_object)
            claim(node, source);
    }
}

static void follow_between_blocks(struct span part, void *source) {
    for (const struct node *block = node_from(part.start); part.start < part.end; block++) {
        bool is_last = !block || block > nodes.all + nodes.block_count || block->address >= part.end;
        follow_words((struct span){part.start, is_last ? part.end : block->address}, *(struct source *)source);
        if (is_last)
            return;
        part.start = span_of_node(block).end > part.start ? span_of_node(block).end : part.start;
    }
}

void follow_root(struct span span, uint32_t path) {
    struct source source = root_source(path);
    if (span.start < span.end)
        visit_written_parts(span, follow_between_blocks, &source);
}
