// Tells which blocks are Python objects, and what their types say about following them.
#pragma once

#include "cpython/interpreter.h"
#include "holders/nodes.h"

// Beside those of cpython/layouts.h. A free-threaded build moves the offsets as it does there.
enum {
    TYPE_NAME = 24,
    TYPE_ITEM_SIZE = 40,
    TYPE_TRAVERSE = 184,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_DICT_OFFSET = 288,
    MODULE_DICT = 16,
    LIST_ITEMS = 24,
    LIST_CAPACITY = 32,
    SET_MASK = 32,
    SET_TABLE = 40,
    TUPLE_ITEMS = 24,
    CODE_NAMES = 32,
    CODE_LOCAL_NAMES = 96,
    FRAME_OBJECT_FRAME = 24,
};
enum { MANAGED_WEAKREF = 1 << 3, READY_TYPE = 1 << 12, GC_TYPE = 1 << 14 };
#define TYPE_OF_TYPES (1u << 31)

// Only the exact built-in type has one of the first six shapes.
enum shape {
    SHAPE_LEAF,
    SHAPE_STRING,
    SHAPE_TUPLE,
    SHAPE_LIST,
    SHAPE_SET,
    SHAPE_DICT,
    SHAPE_DEQUE,
    SHAPE_WEAKREF,
    SHAPE_FUNCTION,
    SHAPE_FRAME,
    SHAPE_GENERATOR,
    SHAPE_CODE,
    SHAPE_MODULE,
    SHAPE_CLASS,
    SHAPE_OTHER,
};

typedef int reference_visitor(void *object, void *argument);

// PyMemberDef.
struct member {
    const char *name;
    int type;
    intptr_t offset;
    int flags;
    const char *documentation;
};

struct python_type {
    const void *address;
    int (*traverse)(const void *object, reference_visitor *visit, void *argument); // NULL if the collector ignores it
    const struct member **members; // those that hold objects, with its bases'; the last is NULL
    uint64_t flags;
    enum shape shape;
    uint32_t prefix_bytes; // from the start of a block to its object
    uint32_t text;         // of its name in the result
};

extern struct python_type *python_types; // from 1; NULL if the process has no Python that the core can read

extern struct python_functions {
    int (*next_in_dict)(const void *dict, intptr_t *position, void **key, void **value);
    void *(*code_of_function)(const void *), *(*closure_of)(const void *), *(*defaults_of)(const void *);
} python_functions;

void python_types_init(void);

// The type of an object that is known to be one; 0 past the limit on types.
uint16_t type_of_object(const void *object);
// The same for any address, where 0 also says that no object is there.
uint16_t type_if_object(uintptr_t address);
HOT bool has_shape(const void *address, enum shape shape) {
    uint16_t type = type_if_object((uintptr_t)address);
    return type && python_types[type].shape == shape;
}

void examine_node(struct node *node);
HOT bool is_object(struct node *node) {
    if (python_types && !node->is_examined)
        examine_node(node);
    return node->is_object;
}
HOT void *object_of(const struct node *node) {
    return (void *)((uintptr_t)node->address + python_types[node->type].prefix_bytes);
}

// The node of an object that is known to be one. NULL if it has none, as a static object or an older int may not.
struct node *node_of_object(const void *object);

// INT64_MAX for an immortal object.
int64_t reference_count(const void *object);
bool is_interned_string(const void *object);
// NULL if no key is a str with this text.
void *find_in_dict(const void *dict, const char *text);
HOT void *const *items_of_tuple(const void *tuple) {
    return &OBJECT_FIELD(void *, tuple, TUPLE_ITEMS + 8 * (python.layout.minor > 13)); // after its hash, from 3.14
}
