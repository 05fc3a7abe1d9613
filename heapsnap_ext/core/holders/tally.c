// See tally.h. Of the program's memory, only names that stand in its code reach the result.
#include "holders/tally.h"

#include <string.h>

#include "cpython/unicode.h"
#include "holders/claims.h"
#include "holders/index.h"
#include "holders/python_types.h"

// What a path must keep to be listed. It has few steps, so that two scans of one program list the same paths.
static const struct {
    uint64_t from_heap_bytes, least_bytes;
} LISTINGS[] = {{2 << 20, 32 << 10}, {64 << 10, 1 << 10}, {0, 64}};
// Libraries have many paths of little interest, so theirs need more. An executable's first few words of variables are
// all listed, since only the collector can tell that they are one array.
enum { FEW_WORDS = 2000, LIBRARY_FACTOR = 8, SHARED_SHARE = 10 };
// The smallest rows lose their stacks until so few are left, but none of this size does.
enum { FEW_ROWS = 2000, ALWAYS_OWN_ROW_BYTES = 4096 };
enum {
    MOST_PATHS = 1 << 16,
    MOST_ROWS = 400000,
    MOST_TEXT_BYTES = 2 << 20,
    MOST_NAME_CHARACTERS = 200,
    NAME_SLOT_BITS = 17
};

_Static_assert(MOST_PATHS * sizeof(struct hs_scan_path) + MOST_ROWS * sizeof(struct hs_scan_row) + MOST_TEXT_BYTES <=
                   MOST_RESULT_BYTES,
               "the result fits");

static struct rows {
    struct hs_scan_row *all;
    uint32_t count, capacity;
    uint32_t *firsts;   // by stack: the number of its first row, which is often its only one
    struct index index; // of the others
} rows;

static char *text;
static uint32_t text_bytes = 1;
static uintptr_t *attribute_names; // a set; the lowest bit says that code has the name

// What lies below a shared node is shared too, except that an object's attributes are holders of their own.
static void spread_sharing(void) {
    for (uint32_t index = 0; claims.has_sharing && index < claims.count; index++, frozen_progress++) {
        struct node *node = &nodes.all[claims.queue[index]];
        const struct node *parent = &nodes.all[node->parent];
        struct holder_path *path = &paths[node->path];
        __builtin_prefetch(&nodes.all[claims.queue[index + LOOK_AHEAD]]);
        if (parent->is_shared && (path->named_part != node->path || parent->path == node->path) &&
            !node->is_namespace) {
            node->is_shared = true;
            path->shared_with = path->shared_with ?: paths[parent->path].shared_with;
        }
    }
}

static void sum_paths(void) {
    for (const struct node *node = nodes.all + 1, *end = node + nodes.count; node < end; frozen_progress++) {
        uint64_t size_bytes = 0, shared_bytes = 0;
        uint32_t path = node->path;
        for (; node < end && node->path == path; node++) {
            uint64_t own_bytes = node->stack == HS_STACK_IGNORED ? 0 : node->size_bytes;
            size_bytes += own_bytes;
            shared_bytes += node->is_shared ? own_bytes : 0;
        }
        paths[path].size_bytes += size_bytes;
        paths[path].shared_bytes += shared_bytes;
    }
    for (struct holder_path *path = paths + path_count; path > paths; path--) {
        struct holder_path *parent = &paths[path->parent];
        if (path->shared_bytes > parent->shared_bytes)
            parent->shared_with = path->shared_with;
        parent->size_bytes += path->size_bytes;
        parent->shared_bytes += path->shared_bytes;
    }
}

static uint32_t listed_count;

static void list_path(uint32_t path) {
    for (; path && !paths[path].number; path = paths[path].parent, listed_count++)
        paths[path].number = true;
}

static bool is_variable(const struct holder_path *path) {
    return path->kind == HS_STEP_VARIABLE || path->kind == HS_STEP_THREAD_LOCAL;
}

static uint32_t count_paths_above(uint64_t size_bytes) {
    uint32_t count = 0;
    for (const struct holder_path *path = paths + 1; path <= paths + path_count; path++)
        count += path->size_bytes > size_bytes;
    return count;
}

static void choose_paths(void) {
    size_t listing = 0;
    while (paths[0].size_bytes < LISTINGS[listing].from_heap_bytes)
        listing++;
    uint64_t least_bytes = LISTINGS[listing].least_bytes;
    // Where many paths reach that, the largest must still find room.
    while (count_paths_above(least_bytes) > MOST_PATHS / 4)
        least_bytes = 2 * least_bytes + 1;
    list_path(root_path(HS_STEP_UNREACHED, 0));
    for (uint32_t index = 1; index <= path_count && listed_count < MOST_PATHS - 64; index++) {
        const struct holder_path *path = &paths[index];
        bool is_word = !python_types && !path->is_librarys &&
                       (is_variable(path) || (is_variable(&paths[path->parent]) && listed_count < FEW_WORDS / 2));
        uint64_t needed_bytes = least_bytes * (!path->is_librarys ? 1 : path->parent ? LIBRARY_FACTOR : 2);
        if (!path->size_bytes || path->size_bytes < (is_word && listed_count < FEW_WORDS ? 0 : needed_bytes))
            continue;
        list_path(index);
        if (path->shared_bytes >= path->size_bytes / SHARED_SHARE)
            list_path(path->shared_with);
    }
}

static uintptr_t *attribute_slot(uintptr_t name) {
    size_t index = name * 0x9e3779b97f4a7c15 >> (64 - NAME_SLOT_BITS);
    while (attribute_names[index] && attribute_names[index] >> 1 != name >> 1)
        index = (index + 1) % (1 << NAME_SLOT_BITS);
    return &attribute_names[index];
}

static void confirm_attribute(const void *name) {
    uintptr_t *slot = attribute_slot((uintptr_t)name);
    *slot |= !!*slot;
}

static void confirm_attributes_of(void *argument) {
    const struct node *node = argument;
    const void *object = object_of(node);
    void *key, *value;
    if (python_types[node->type].shape == SHAPE_CODE) {
        const void *names = OBJECT_FIELD(void *, object, CODE_NAMES);
        for (size_t index = 0; index < OBJECT_FIELD(size_t, names, OBJECT_SIZE); index++)
            confirm_attribute(items_of_tuple(names)[index]);
        return;
    }
    for (intptr_t position = 0;
         python_functions.next_in_dict(OBJECT_FIELD(void *, object, TYPE_DICT), &position, &key, &value);)
        confirm_attribute(key);
}

// With setattr, data can become the name of an attribute. One counts only if some function or class has it too.
static void confirm_attributes(void) {
    bool has_any = false;
    attribute_names = frozen_allocate(1 << NAME_SLOT_BITS, sizeof *attribute_names);
    for (const struct holder_path *path = paths + 1; path <= paths + path_count; path++)
        if (path->number && path->kind == HS_STEP_ATTRIBUTE)
            *attribute_slot(path->name) = path->name, has_any = true;
    for (struct node *node = nodes.all + 1; has_any && node <= nodes.all + nodes.count; node++, frozen_progress++)
        if (node->is_object &&
            (python_types[node->type].shape == SHAPE_CODE || python_types[node->type].shape == SHAPE_CLASS))
            frozen_try(confirm_attributes_of, node);
}

// Either a str or a C string.
static uint32_t add_text(const void *string, bool is_object) {
    uint32_t start = text_bytes;
    if (start + 4 * MOST_NAME_CHARACTERS >= MOST_TEXT_BYTES)
        return 0;
    size_t size_bytes = is_object ? encode_string(string, MOST_NAME_CHARACTERS, (uint8_t *)text + start)
                                  : strnlen(string, MOST_NAME_CHARACTERS);
    if (!is_object)
        memcpy(text + start, string, size_bytes);
    text_bytes += size_bytes + 1;
    return start;
}

static uint32_t text_of_type(uint16_t index) {
    struct python_type *type = index ? &python_types[index] : NULL;
    if (type && !type->text)
        type->text = add_text(OBJECT_FIELD(char *, type->address, TYPE_NAME), false);
    return type ? type->text : 0;
}

static uint32_t text_of_step(const struct holder_path *path) {
    if (path->kind == HS_STEP_ATTRIBUTE && !(*attribute_slot(path->name) & 1))
        return 0;
    bool has_name = path->kind <= HS_STEP_FUNCTION || path->kind > HS_STEP_ITEM;
    return has_name ? add_text((void *)path->name, path->kind != HS_STEP_MEMBER) : 0;
}

// Afterwards a path that is not listed has the number of its nearest ancestor that is.
static uint32_t write_paths(struct hs_scan_path *written) {
    uint32_t count = 1;
    for (struct holder_path *path = paths + 1; path <= paths + path_count; path++) {
        if (!path->number) {
            path->number = paths[path->parent].number;
            continue;
        }
        bool has_place =
            path->kind == HS_STEP_LIBRARY || (path->kind >= HS_STEP_VARIABLE && path->kind <= HS_STEP_BLOCK);
        written[path->number = count++] = (struct hs_scan_path){
            .parent = paths[path->parent].number,
            .step = path->kind,
            .place = has_place ? path->name : 0,
            .name = text_of_step(path),
            .type = text_of_type(path->type),
            .shared_with = path->shared_bytes >= path->size_bytes / SHARED_SHARE ? path->shared_with : 0,
            .count = path->count,
            .size_bytes = path->size_bytes,
            .shared_bytes = path->shared_bytes,
        };
    }
    for (struct hs_scan_path *path = written + 1; path < written + count; path++)
        path->shared_with = paths[path->shared_with].number;
    return count;
}

HOT uint64_t hash_of_row(const struct hs_scan_row *row) {
    uint64_t hash = ((uint64_t)row->path << 48 ^ (uint64_t)row->type << 32 ^ row->stack) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

static uint64_t hash_of_row_number(uint32_t number) { return hash_of_row(&rows.all[number - 1]); }

static void begin_rows(struct hs_scan_row *all, uint32_t capacity) {
    uint32_t *firsts = frozen_allocate(1 << HS_STACK_BITS, sizeof *firsts);
    rows = (struct rows){all, 0, capacity, firsts, make_index(1 << 10, hash_of_row_number)};
}

HOT bool is_same_row(uint32_t number, const struct hs_scan_row *row) {
    const struct hs_scan_row *known = &rows.all[number - 1];
    return known->path == row->path && known->type == row->type && known->stack == row->stack;
}

// When the rows run out, a new one first loses its stack, and then its type. There is room for every path's.
HOT void add_row(struct hs_scan_row row) {
    for (;; row.type = row.stack == HS_ROW_SMALL ? 0 : row.type, row.stack = HS_ROW_SMALL) {
        uint32_t *first = &rows.firsts[row.stack % (1 << HS_STACK_BITS)], *slot = first;
        if (*slot && !is_same_row(*slot, &row))
            for (slot = first_slot(&rows.index, hash_of_row(&row)); *slot && !is_same_row(*slot, &row);)
                slot = next_slot(&rows.index, slot);
        if (*slot) {
            rows.all[*slot - 1].count += row.count;
            rows.all[*slot - 1].size_bytes += row.size_bytes;
            return;
        }
        if (rows.count + listed_count + 1 < rows.capacity || (row.stack == HS_ROW_SMALL && !row.type)) {
            rows.all[rows.count++] = row;
            if (slot == first)
                *slot = rows.count;
            else
                add_to_index(&rows.index, slot, rows.count);
            return;
        }
    }
}

static uint64_t least_own_row_bytes(void) {
    uint32_t counts[64] = {0}, count = 0;
    for (const struct hs_scan_row *row = rows.all; row < rows.all + rows.count; row++)
        counts[63 - __builtin_clzll(row->size_bytes | 1)]++;
    for (int bits = 63; bits >= 0; bits--)
        if ((count += counts[bits]) > FEW_ROWS && 1ULL << bits < ALWAYS_OWN_ROW_BYTES)
            return 2ULL << bits;
    return 0;
}

static uint32_t write_rows(struct hs_scan_row *written) {
    uint32_t most = nodes.count + listed_count + 2, capacity = most < 16 * MOST_ROWS ? most : 16 * MOST_ROWS;
    begin_rows(frozen_allocate(capacity, sizeof *written), capacity);
    for (const struct node *node = nodes.all + 1, *end = node + nodes.count; node < end; frozen_progress++) {
        const struct node *first = node;
        struct hs_scan_row row = {paths[node->path].number, node->type, node->stack, 0, 0};
        for (; node < end && node->path == first->path && node->type == first->type && node->stack == first->stack;
             node++)
            row.count++, row.size_bytes += node->size_bytes;
        if (row.stack ? row.stack != HS_STACK_IGNORED : workspace->counts_older)
            add_row(row);
    }
    uint64_t least_bytes = least_own_row_bytes();
    const struct rows exact = rows;
    uint32_t unreached = paths[root_path(HS_STEP_UNREACHED, 0)].number;
    begin_rows(written, MOST_ROWS);
    for (struct hs_scan_row *row = exact.all; row < exact.all + exact.count; row++) {
        if (row->size_bytes < least_bytes && row->path != unreached && row->stack != HS_ROW_OLDER)
            row->stack = HS_ROW_SMALL;
        add_row(*row);
    }
    for (struct hs_scan_row *row = written; row < written + rows.count; row++)
        row->type = text_of_type(row->type);
    return rows.count;
}

void write_result(void) {
    struct hs_scan *result = &workspace->result;
    struct hs_scan_path *written_paths = (void *)(result + 1);
    text = frozen_allocate(MOST_TEXT_BYTES, 1);
    spread_sharing();
    sum_paths();
    choose_paths();
    confirm_attributes();
    result->path_count = write_paths(written_paths);
    struct hs_scan_row *written_rows = (void *)(written_paths + result->path_count);
    result->row_count = write_rows(written_rows);
    memcpy(written_rows + result->row_count, text, result->text_bytes = text_bytes);
}
