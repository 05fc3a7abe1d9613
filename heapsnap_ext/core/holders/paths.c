// See paths.h.
#include "holders/paths.h"

#include "holders/index.h"

enum { SPARE_ROOTS = 1 << 14 };

struct holder_path *paths;
uint32_t path_count;
static uint32_t capacity;
static struct index by_step;

HOT uint64_t hash_of_step(uint32_t parent, struct step step, uint16_t type) {
    uint64_t hash = (step.name + step.kind) * 0xd6e8feb86659fd93 + ((uint64_t)parent << 16 | type);
    return hash ^ hash >> 32;
}

static uint64_t hash_of_path(uint32_t number) {
    return hash_of_step(paths[number].parent, (struct step){paths[number].kind, paths[number].name},
                        paths[number].type);
}

void paths_init(void) {
    uint32_t most = (1 << PATH_BITS) - 1, wanted = nodes.capacity / 2 + 2 * SPARE_ROOTS;
    capacity = wanted < most ? wanted : most;
    paths = frozen_allocate(capacity + 1, sizeof *paths);
    by_step = make_index(1 << 10, hash_of_path);
}

static bool has_step(const struct holder_path *path, struct step step, uint16_t type) {
    return path->name == step.name && path->kind == step.kind && path->type == type;
}

static uint32_t add_path(uint32_t parent, struct step step, uint16_t type) {
    uint32_t number = ++path_count, same = parent;
    while (same && !has_step(&paths[same], step, type))
        same = paths[same].parent;
    bool is_named =
        !parent || (paths[parent].named_part == parent && step.kind != HS_STEP_ITEM && step.kind != HS_STEP_BLOCK);
    paths[number] = (struct holder_path){.name = step.name,
                                         .parent = parent,
                                         .type = type,
                                         .kind = step.kind,
                                         .depth = paths[parent].depth + 1,
                                         .is_librarys = paths[parent].is_librarys,
                                         .stands_for = same ?: number,
                                         .named_part = is_named ? number : paths[parent].named_part};
    return number;
}

uint32_t path_after(uint32_t parent, struct step step, uint16_t type) {
    // One object has each name once, so there is nothing to look up. Should more come, the collector joins the paths.
    bool is_new = step.kind > HS_STEP_ITEM && step.kind != HS_STEP_LOCAL && paths[parent].count <= 1 &&
                  paths[parent].named_part == parent;
    uint32_t *slot = is_new ? NULL : first_slot(&by_step, hash_of_step(parent, step, type));
    for (; slot && *slot; slot = next_slot(&by_step, slot))
        if (paths[*slot].parent == parent && has_step(&paths[*slot], step, type))
            return paths[*slot].stands_for;
    if (parent && (paths[parent].depth == HS_MOST_PATH_DEPTH || path_count >= capacity - SPARE_ROOTS))
        return parent;
    if (path_count == capacity)
        frozen_end(HS_SCAN_TOO_LARGE);
    uint32_t number = add_path(parent, step, type);
    if (slot)
        add_to_index(&by_step, slot, number);
    return paths[number].stands_for;
}

bool path_is_within(uint32_t inner, uint32_t outer) {
    while (inner > outer)
        inner = paths[inner].parent;
    return inner == outer;
}
