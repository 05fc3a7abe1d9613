// See garbage.h.
#include "holders/garbage.h"

#include "holders/python_objects.h"

static uint32_t *inner_counts; // for each node, the references to it from other unclaimed objects
static uint32_t *list, list_length; // first the objects that are known to stay, then the garbage

static struct node *unclaimed(const void *object) {
    struct node *node = node_at((uintptr_t)object);
    return node && !node->path && node->is_object ? node : NULL;
}

static int count_reference(void *object, void *unused) {
    struct node *node = unclaimed(object);
    if (node)
        inner_counts[number_of_node(node)]++;
    return 0;
}

static int mark_staying(void *object, void *unused) {
    struct node *node = unclaimed(object);
    if (node && !node->is_staying) {
        node->is_staying = true;
        list[list_length++] = number_of_node(node);
    }
    return 0;
}

static void examine(void *node) { is_object(node); }
static void count_references(void *node) { visit_counted_references(node, count_reference, NULL); }
static void mark_references(void *node) { visit_counted_references(node, mark_staying, NULL); }

// An object with more references than its fellows account for stays, with all that it keeps.
void garbage_find(void) {
    struct node *first = nodes.all + 1, *end = first + nodes.block_count;
    inner_counts = frozen_allocate(nodes.block_count + 1, sizeof *inner_counts);
    list = frozen_allocate(nodes.block_count + 1, sizeof *list);
    for (struct node *node = first; node < end; node++, frozen_progress++)
        if (!node->path)
            frozen_try(examine, node);
    for (struct node *node = first; node < end; node++, frozen_progress++)
        if (!node->path && node->is_object)
            frozen_try(count_references, node);
    for (struct node *node = first; node < end; node++)
        if (!node->path && node->is_object && reference_count(object_of(node)) != inner_counts[number_of_node(node)])
            mark_staying(object_of(node), NULL);
    for (; list_length; frozen_progress++)
        frozen_try(mark_references, &nodes.all[list[--list_length]]);
    for (struct node *node = first; node < end; node++) {
        if (node->path || !node->is_object || node->is_staying)
            continue;
        uint32_t path = path_after(root_path(HS_STEP_GARBAGE, 0), (struct step){.kind = HS_STEP_ITEM}, node->type);
        paths[path].count++;
        reserve_node(node, path);
        list[list_length++] = number_of_node(node);
    }
}

void garbage_claim(void) {
    while (list_length)
        queue_node(&nodes.all[list[--list_length]]);
}
