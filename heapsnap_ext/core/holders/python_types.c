// See python_types.h.
#include "holders/python_types.h"

#include <string.h>

#include "cpython/unicode.h"
#include "holders/regions.h"

enum { MOST_TYPES = UINT16_MAX, SLOT_BITS = 17, MOST_MEMBERS = 1 << 20, MOST_TEXT_COMPARED = 16 };
enum { GC_HEAD_BYTES = 16, MANAGED_BYTES = 16, MOST_PREFIX_BYTES = GC_HEAD_BYTES + MANAGED_BYTES };
enum { OBJECT_MEMBER = 6, REQUIRED_OBJECT_MEMBER = 16, INT_TYPE = 1 << 24, TUPLE_TYPE = 1 << 26, BYTES_TYPE = 1 << 27 };
enum { LOCAL_COUNT = 12, SHARED_COUNT = 16, SHARED_COUNT_SHIFT = 2, IMMORTAL_FROM = 1 << 29 };
#define DEFERRED_COUNT (INT64_MAX / 8)
#define GC_LINK_FLAGS ((uintptr_t)3)
enum { OBJECT_FLAGS = 0xff0000 }; // from 3.14, in the upper half of the count's word

static struct {
    const char *symbol;
    enum shape shape;
    const void *address;
} known_types[] = {
    {"PyLong_Type", SHAPE_LEAF, NULL},
    {"PyFloat_Type", SHAPE_LEAF, NULL},
    {"PyBytes_Type", SHAPE_LEAF, NULL},
    {"PyUnicode_Type", SHAPE_STRING, NULL},
    {"PyTuple_Type", SHAPE_TUPLE, NULL},
    {"PyList_Type", SHAPE_LIST, NULL},
    {"PySet_Type", SHAPE_SET, NULL},
    {"PyFrozenSet_Type", SHAPE_SET, NULL},
    {"PyDict_Type", SHAPE_DICT, NULL},
    {"_PyWeakref_RefType", SHAPE_WEAKREF, NULL},
    {"_PyWeakref_ProxyType", SHAPE_WEAKREF, NULL},
    {"_PyWeakref_CallableProxyType", SHAPE_WEAKREF, NULL},
    {"PyFunction_Type", SHAPE_FUNCTION, NULL},
    {"PyFrame_Type", SHAPE_FRAME, NULL},
    {"PyGen_Type", SHAPE_GENERATOR, NULL},
    {"PyCoro_Type", SHAPE_GENERATOR, NULL},
    {"PyAsyncGen_Type", SHAPE_GENERATOR, NULL},
    {"PyCode_Type", SHAPE_CODE, NULL},
    {"PyModule_Type", SHAPE_MODULE, NULL},
    {"PyType_Type", SHAPE_CLASS, NULL},
};

struct python_type *python_types;
struct python_functions python_functions;
static const void *type_of_types;
static uint32_t type_count, member_count;
static uint16_t *slots;
static const struct member **members;

void python_types_init(void) {
    for (size_t index = 0; index < COUNT_OF(known_types); index++)
        known_types[index].address = python_find(known_types[index].symbol);
    type_of_types = python_find("PyType_Type");
    python_functions =
        (struct python_functions){python_find("PyDict_Next"), python_find("PyFunction_GetCode"),
                                  python_find("PyFunction_GetClosure"), python_find("PyFunction_GetDefaults")};
    python_types = frozen_allocate(MOST_TYPES + 1, sizeof *python_types);
    slots = frozen_allocate(1 << SLOT_BITS, sizeof *slots);
    members = frozen_allocate(MOST_MEMBERS + MOST_TYPES, sizeof *members);
}

static enum shape shape_of(const void *type) {
    for (const void *base = type; base; base = OBJECT_FIELD(void *, base, TYPE_BASE))
        for (size_t index = 0; index < COUNT_OF(known_types); index++)
            if (known_types[index].address == base && (base == type || known_types[index].shape > SHAPE_DICT))
                return known_types[index].shape;
    return strcmp(OBJECT_FIELD(char *, type, TYPE_NAME), "collections.deque") ? SHAPE_OTHER : SHAPE_DEQUE;
}

static const struct member **list_members(const void *type) {
    const struct member **first = members + member_count;
    for (; type; type = OBJECT_FIELD(void *, type, TYPE_BASE))
        for (const struct member *member = OBJECT_FIELD(void *, type, TYPE_MEMBERS); member && member->name; member++)
            if ((member->type == OBJECT_MEMBER || member->type == REQUIRED_OBJECT_MEMBER) &&
                member_count < MOST_MEMBERS)
                members[member_count++] = member;
    member_count++;
    return first;
}

static uint16_t add_type(const void *type, uint16_t *slot) {
    if (type_count == MOST_TYPES)
        return 0;
    uint64_t flags = OBJECT_FIELD(uint64_t, type, TYPE_FLAGS);
    bool is_linked = flags & GC_TYPE && !python.layout.is_free_threaded;
    python_types[type_count + 1] = (struct python_type){
        .address = type,
        .traverse = flags & GC_TYPE ? OBJECT_FIELD(void *, type, TYPE_TRAVERSE) : NULL,
        .members = list_members(type),
        .flags = flags,
        .shape = shape_of(type),
        .prefix_bytes = is_linked * GC_HEAD_BYTES + (flags & (MANAGED_DICT | MANAGED_WEAKREF) ? MANAGED_BYTES : 0),
    };
    return *slot = ++type_count;
}

HOT uint16_t *slot_of(const void *type) {
    size_t index = (uintptr_t)type * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (slots[index] && python_types[slots[index]].address != type)
        index = (index + 1) % (1 << SLOT_BITS);
    return &slots[index];
}

uint16_t type_of_object(const void *object) {
    const void *type = OBJECT_FIELD(void *, object, OBJECT_TYPE);
    uint16_t *slot = slot_of(type);
    return *slot ?: add_type(type, slot);
}

static bool can_read(uintptr_t address, size_t size_bytes) {
    const struct region_of_memory *region = address % 8 ? NULL : region_at(address);
    return region && region->may_hold_pointers &&
           (address + size_bytes <= region->span.end || region_at(address + size_bytes));
}

// A class's class is `type`, or a metaclass whose own class is.
static bool is_type(const void *candidate) {
    for (int level = 0; level < 4 && can_read((uintptr_t)candidate, python.layout.type_bytes); level++) {
        uint64_t flags = OBJECT_FIELD(uint64_t, candidate, TYPE_FLAGS);
        if (!(flags & READY_TYPE) || flags >> 32 || (level && !(flags & TYPE_OF_TYPES)))
            return false;
        if ((candidate = OBJECT_FIELD(void *, candidate, OBJECT_TYPE)) == type_of_types)
            return true;
    }
    return false;
}

int64_t reference_count(const void *object) {
    uint32_t count = FIELD(uint32_t, object, python.layout.is_free_threaded ? LOCAL_COUNT : 0);
    if (count >= IMMORTAL_FROM)
        return INT64_MAX;
    if (!python.layout.is_free_threaded)
        return count;
    // Functions and classes have a huge amount added, which only the collector takes away.
    int64_t shared = FIELD(int64_t, object, SHARED_COUNT) >> SHARED_COUNT_SHIFT;
    return count + shared - (shared > DEFERRED_COUNT / 2 ? DEFERRED_COUNT : 0);
}

// The header can be read. An array of pointers may have a class where an object has its type, but then has no count.
static uint16_t type_in_header(const void *object) {
    const void *type = OBJECT_FIELD(void *, object, OBJECT_TYPE);
    uintptr_t count_word = FIELD(uintptr_t, object, python.layout.is_free_threaded ? SHARED_COUNT : 0);
    bool is_freed = !reference_count(object) && count_word >> 32 == 0;
    bool is_count = python.layout.is_free_threaded || !(count_word >> 32 & ~OBJECT_FLAGS);
    if ((uintptr_t)type < 1 << 16 || !is_count || is_freed ||
        (count_word >> 16 && region_at(count_word)))
        return 0;
    uint16_t *slot = slot_of(type);
    return *slot ?: is_type(type) ? add_type(type, slot) : 0;
}

uint16_t type_if_object(uintptr_t address) {
    return can_read(address, OBJECT_SIZE + python.layout.header_extra_bytes) ? type_in_header((void *)address) : 0;
}

// Takes the node to be this object, if the object stands where its type says.
static bool fit(struct node *node, uintptr_t object, uint16_t type) {
    uintptr_t start = object - python_types[type].prefix_bytes;
    if (!type || (start != node->address && !(node->is_padded && start == (uintptr_t)node->address + PADDING_BYTES)))
        return false;
    node->address = start;
    node->is_padded = false;
    node->type = type;
    node->is_object = node->is_examined = true;
    return true;
}

// The collector's links before an object are either empty or part of a list.
static bool has_gc_head(uintptr_t object) {
    uintptr_t head = object - GC_HEAD_BYTES, next = FIELD(uintptr_t, head, 0) & ~GC_LINK_FLAGS;
    if (!next)
        return !(FIELD(uintptr_t, head, 8) & ~GC_LINK_FLAGS);
    return can_read(next, GC_HEAD_BYTES) && (FIELD(uintptr_t, next, 8) & ~GC_LINK_FLAGS) == head;
}

// A native structure may well have a small number and a class side by side.
static bool fills_block(uintptr_t object, const struct python_type *type, struct span block) {
    size_t basic_bytes = OBJECT_FIELD(size_t, type->address, TYPE_BASIC_SIZE), room_bytes = block.end - object;
    if (object - block.start < type->prefix_bytes || (type->shape > SHAPE_STRING && room_bytes < basic_bytes))
        return false;
    if (type->traverse && !python.layout.is_free_threaded)
        return has_gc_head(object);
    return OBJECT_FIELD(size_t, type->address, TYPE_ITEM_SIZE) || type->flags & (STRING_TYPE | INLINE_VALUES) ||
           room_bytes <= basic_bytes + PADDING_BYTES;
}

void examine_node(struct node *node) {
    struct span span = span_of_node(node);
    size_t header_bytes = OBJECT_SIZE + python.layout.header_extra_bytes;
    uintptr_t last = span.start + MOST_PREFIX_BYTES + node->is_padded * PADDING_BYTES;
    node->is_examined = true;
    for (uintptr_t object = span.start; object <= last && object + header_bytes <= span.end; object += GC_HEAD_BYTES) {
        uint16_t type = type_in_header((void *)object);
        if (type && fills_block(object, &python_types[type], span) && fit(node, object, type))
            return;
    }
}

static uint64_t dict_table_bytes(const void *dict) {
    enum { GENERAL_ENTRY_BYTES = 24, STRING_ENTRY_BYTES = 16, KEYS_SIZE_BITS = 8 };
    const void *keys = OBJECT_FIELD(void *, dict, DICT_KEYS_POINTER);
    uint64_t entry_count = (2ULL << FIELD(uint8_t, keys, KEYS_SIZE_BITS)) / 3;
    if (OBJECT_FIELD(void *, dict, DICT_VALUES) || FIELD(size_t, keys, 0) != 1) // the keys are not its own
        return 8 * OBJECT_FIELD(size_t, dict, OBJECT_SIZE);
    return KEYS_INDICES + (1ULL << FIELD(uint8_t, keys, KEYS_INDEX_BITS)) +
           entry_count *
               (FIELD(uint8_t, keys, KEYS_KIND) == KEYS_OF_ANY_TYPE ? GENERAL_ENTRY_BYTES : STRING_ENTRY_BYTES);
}

// Much as sys.getsizeof would say, but with no call of `__sizeof__`.
static uint64_t estimate_bytes(const void *object, const struct python_type *type) {
    enum { SMALL_SET_ENTRIES = 8, SET_ENTRY_BYTES = 16, INT_TAG_BITS = 3 };
    uint64_t size_bytes = type->prefix_bytes + OBJECT_FIELD(size_t, type->address, TYPE_BASIC_SIZE);
    if (type->shape == SHAPE_STRING) {
        uint32_t form = OBJECT_FIELD(uint32_t, object, STRING_STATE) >> python.layout.string_form_bit;
        return (form & STRING_IS_ASCII ? python.layout.ascii_data : python.layout.compact_data) +
               (OBJECT_FIELD(size_t, object, STRING_LENGTH) + 1) * (form & STRING_WIDTH);
    }
    if (type->flags & (INT_TYPE | TUPLE_TYPE | BYTES_TYPE)) {
        int64_t count = __builtin_llabs(OBJECT_FIELD(int64_t, object, OBJECT_SIZE));
        count >>= type->flags & INT_TYPE && python.layout.minor > 11 ? INT_TAG_BITS : 0;
        return size_bytes + count * OBJECT_FIELD(size_t, type->address, TYPE_ITEM_SIZE);
    }
    if (type->shape == SHAPE_SET && OBJECT_FIELD(size_t, object, SET_MASK) >= SMALL_SET_ENTRIES)
        return size_bytes + (OBJECT_FIELD(size_t, object, SET_MASK) + 1) * SET_ENTRY_BYTES;
    if (type->shape == SHAPE_LIST)
        return size_bytes + 8 * OBJECT_FIELD(size_t, object, LIST_CAPACITY);
    return size_bytes + (type->shape == SHAPE_DICT ? dict_table_bytes(object) : 0);
}

static struct node *node_of_older_object(const void *object) {
    uint16_t type = span_holds(python.span, (uintptr_t)object) ? 0 : type_of_object(object);
    if (!type || (python_types[type].shape <= SHAPE_STRING && !workspace->counts_older) ||
        (python_types[type].shape == SHAPE_CLASS && !(OBJECT_FIELD(uint64_t, object, TYPE_FLAGS) & HEAP_TYPE)))
        return NULL;
    struct node *node = older_node((uintptr_t)object - python_types[type].prefix_bytes);
    if (node && !node->is_examined && fit(node, (uintptr_t)object, type) && workspace->counts_older)
        node->size_bytes = estimate_bytes(object, &python_types[type]);
    return node;
}

struct node *node_of_object(const void *object) {
    struct node *node = node_at((uintptr_t)object);
    if (!node)
        return workspace->misses_blocks ? node_of_older_object(object) : NULL;
    // A claimed block keeps its owner's type. An object may also lie within a block, as in an extension's own pool.
    if (!node->is_object && !node->path)
        fit(node, (uintptr_t)object, type_of_object(object));
    return node;
}

bool is_interned_string(const void *object) {
    return python_types[type_of_object(object)].shape == SHAPE_STRING &&
           OBJECT_FIELD(uint32_t, object, STRING_STATE) & ((1 << python.layout.string_form_bit) - 1);
}

void *find_in_dict(const void *dict, const char *text) {
    uint8_t found[4 * MOST_TEXT_COMPARED];
    size_t length = strlen(text);
    void *key, *value;
    for (intptr_t position = 0; python_functions.next_in_dict(dict, &position, &key, &value);)
        if (python_types[type_of_object(key)].shape == SHAPE_STRING &&
            OBJECT_FIELD(size_t, key, STRING_LENGTH) == length &&
            encode_string(key, MOST_TEXT_COMPARED, found) == length && !memcmp(found, text, length))
            return value;
    return NULL;
}
