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
    uint32_t *suspects = frozen_allocate(nodes.block_count + 1, sizeof *suspects), suspect_count = 0;
    inner_counts = frozen_allocate(nodes.block_count + 1, sizeof *inner_counts);
    list = frozen_allocate(nodes.block_count + 1, sizeof *list);
    for (struct node *node = nodes.all + 1; node <= nodes.all + nodes.block_count; node++, frozen_progress++)
        if (!node->path && frozen_try(examine, node) && node->is_object)
            suspects[suspect_count++] = number_of_node(node);
    for (uint32_t index = 0; index < suspect_count; index++, frozen_progress++)
        frozen_try(count_references, &nodes.all[suspects[index]]);
    for (uint32_t index = 0; index < suspect_count; index++)
        if (reference_count(object_of(&nodes.all[suspects[index]])) != inner_counts[suspects[index]])
            mark_staying(object_of(&nodes.all[suspects[index]]), NULL);
    for (; list_length; frozen_progress++)
        frozen_try(mark_references, &nodes.all[list[--list_length]]);
    for (uint32_t index = 0; index < suspect_count; index++) {
        struct node *node = &nodes.all[suspects[index]];
        if (node->is_staying)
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
