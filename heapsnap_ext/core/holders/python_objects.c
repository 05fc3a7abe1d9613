// See python_objects.h.
//
// `tp_traverse` gives the references, without weak ones and without names. The names come from the object's layout, and
// count only where a reference confirms them, since a slot may be stale.
#include "holders/python_objects.h"

#include "cpython/attributes.h"

enum {
    MOST_NAMES = 96,
    PREFETCHED_ITEM_WORDS = 128,
    GENERATOR_FRAME = 72,
    GENERATOR_FRAME_IN_3_11 = 80,
    TAGGED_INT = 3
};

struct named_references {
    struct node *owner;
    const void *attributes; // its dictionary
    size_t count, next;
    struct named_reference {
        const void *object;
        struct step step;
    } all[MOST_NAMES];
};

static void add_name(struct named_references *names, const void *object, enum hs_step kind, const void *name) {
    if (object && names->count < MOST_NAMES)
        names->all[names->count++] = (struct named_reference){object, {kind, (uintptr_t)name}};
}

// References mostly come in the order of their names.
static struct step step_to(struct named_references *names, const void *object) {
    for (size_t tried = 0, index = names->next; tried < names->count; tried++, index++) {
        index = index < names->count ? index : 0;
        if (names->all[index].object == object) {
            names->next = index + 1;
            return names->all[index].step;
        }
    }
    return (struct step){.kind = HS_STEP_ITEM};
}

const void *code_of_frame(const char *frame) {
    if (FIELD(uint8_t, frame, python.layout.frame_owner) >= FIRST_SHIM_OWNER)
        return NULL;
    void *code = (void *)(FIELD(uintptr_t, frame, python.layout.frame_code) & ~(uintptr_t)REFERENCE_TAG_BITS);
    return has_shape(code, SHAPE_CODE) ? code : NULL;
}

static size_t length_of(const void *tuple) { return OBJECT_FIELD(size_t, tuple, OBJECT_SIZE); }

const uintptr_t *after_locals(const char *frame, const void *code) {
    return &FIELD(uintptr_t, frame, python.layout.frame_locals) +
           length_of(OBJECT_FIELD(void *, code, CODE_LOCAL_NAMES));
}

static const void *local_of(const char *frame, size_t index) {
    uintptr_t word = (&FIELD(uintptr_t, frame, python.layout.frame_locals))[index];
    return (word & REFERENCE_TAG_BITS) == TAGGED_INT ? NULL : (void *)(word & ~(uintptr_t)REFERENCE_TAG_BITS);
}

void follow_locals(const char *frame, uint32_t path) {
    const void *names = OBJECT_FIELD(void *, code_of_frame(frame), CODE_LOCAL_NAMES);
    for (size_t index = 0; index < length_of(names); index++) {
        const void *object = local_of(frame, index);
        struct node *node = type_if_object((uintptr_t)object) ? node_of_object(object) : NULL;
        if (node && node->is_object)
            claim_object(node, root_source(path),
                         (struct step){HS_STEP_LOCAL, (uintptr_t)items_of_tuple(names)[index]});
    }
}

static void name_locals(struct named_references *names, const char *frame) {
    const void *code = frame ? code_of_frame(frame) : NULL;
    const void *locals = code ? OBJECT_FIELD(void *, code, CODE_LOCAL_NAMES) : NULL;
    for (size_t index = 0; locals && index < length_of(locals); index++)
        add_name(names, local_of(frame, index), HS_STEP_LOCAL, items_of_tuple(locals)[index]);
}

// A block that belongs to its owner alone, and whose references the owner reports.
static void claim_opaque(uintptr_t address, struct node *owner) {
    struct node *node = node_at(address);
    if (node && !node->path) {
        node->is_object = false; // whatever its words looked like
        node->is_opaque = true;
        if (python_types[owner->type].shape != SHAPE_STRING)
            prefetch_targets(node, PREFETCHED_ITEM_WORDS);
        claim_block(node, source_of(owner));
    }
}

// Until something asks for an instance's dictionary, its class has the keys and it has only the values.
static void name_attributes(struct named_references *names, const void *object, const struct python_type *type) {
    intptr_t dict_offset = OBJECT_FIELD(intptr_t, type->address, TYPE_DICT_OFFSET);
    if (!(type->flags & MANAGED_DICT)) {
        names->attributes = dict_offset > 0 ? FIELD(void *, object, dict_offset) : NULL;
        return;
    }
    struct attributes found = attributes_of(object);
    names->attributes = found.dict;
    if (!found.values || !found.keys)
        return;
    const struct string_entry *entries = entries_of_keys(found.keys);
    size_t count = FIELD(size_t, found.keys, KEYS_COUNT);
    if (python.layout.values_items && FIELD(uint8_t, found.values, -python.layout.values_items) < count)
        count = FIELD(uint8_t, found.values, -python.layout.values_items); // the capacity
    for (size_t index = 0; index < count; index++)
        add_name(names, found.values[index], HS_STEP_ATTRIBUTE, entries[index].key);
    if (!found.dict)
        claim_opaque((uintptr_t)found.values, names->owner);
}

// The free variables are the last of a function's locals.
static void follow_closure(struct node *owner, const void *function) {
    const void *cells = python_functions.closure_of(function);
    const void *locals = OBJECT_FIELD(void *, python_functions.code_of_function(function), CODE_LOCAL_NAMES);
    struct node *tuple = cells ? node_of_object(cells) : NULL;
    if (!tuple || tuple->path)
        return;
    tuple->is_opaque = true;
    join_owner(tuple, owner);
    for (size_t index = 0; index < length_of(cells); index++) {
        const void *name = items_of_tuple(locals)[length_of(locals) - length_of(cells) + index];
        struct node *cell = node_of_object(items_of_tuple(cells)[index]);
        if (cell && cell->is_object)
            claim_object(cell, source_of(owner), (struct step){HS_STEP_CLOSURE, (uintptr_t)name});
    }
}

static void find_names(void *argument) {
    struct named_references *names = argument;
    const struct python_type *type = &python_types[names->owner->type];
    const char *object = object_of(names->owner);
    name_attributes(names, object, type);
    for (const struct member **member = type->members; *member; member++)
        add_name(names, FIELD(void *, object, (*member)->offset), HS_STEP_MEMBER, (*member)->name);
    if (type->shape == SHAPE_FUNCTION) {
        add_name(names, python_functions.defaults_of(object), HS_STEP_MEMBER, "__defaults__");
        follow_closure(names->owner, object);
    } else if (type->shape == SHAPE_FRAME) {
        name_locals(names, OBJECT_FIELD(char *, object, FRAME_OBJECT_FRAME));
    } else if (type->shape == SHAPE_GENERATOR) {
        name_locals(names,
                    &OBJECT_FIELD(char, object, python.layout.minor == 11 ? GENERATOR_FRAME_IN_3_11 : GENERATOR_FRAME));
    }
}

static void reach(const void *object, struct node *owner, struct step step) {
    struct node *node = node_of_object(object);
    if (node && node != owner)
        node->is_object ? claim_object(node, source_of(owner), step) : doubt(node, owner);
}

static int reach_item(void *object, void *owner) {
    if (object)
        reach(object, owner, (struct step){.kind = HS_STEP_ITEM});
    return 0;
}

static int reach_named(void *object, void *argument) {
    struct named_references *names = argument;
    struct node *owner = names->owner, *node;
    if (!object)
        return 0;
    bool is_class = object == python_types[owner->type].address;
    if (!is_class && object != names->attributes) {
        reach(object, owner, step_to(names, object));
    } else if ((node = node_of_object(object)) && !node->path) {
        // A class is better known by its name than by one of its instances.
        if (is_class)
            return doubt(node, owner), 0;
        node->is_namespace = true;
        join_owner(node, owner);
    }
    return 0;
}

static void traverse_named(void *argument) {
    const struct named_references *names = argument;
    python_types[names->owner->type].traverse(object_of(names->owner), reach_named, argument);
}

static void follow_dict(struct node *node) {
    const void *dict = object_of(node);
    uintptr_t keys = OBJECT_FIELD(uintptr_t, dict, DICT_KEYS_POINTER),
              values = OBJECT_FIELD(uintptr_t, dict, DICT_VALUES);
    struct node *shared_keys = values ? node_at(keys) : NULL, *own_values = values ? node_at(values) : NULL;
    if (shared_keys)
        doubt(shared_keys, node);
    if (!values || (own_values && !is_object(own_values)))
        claim_opaque(values ?: keys, node);
    enum shape owner = node->parent ? python_types[nodes.all[node->parent].type].shape : SHAPE_MODULE;
    enum hs_step kind = owner == SHAPE_MODULE || owner == SHAPE_CLASS ? HS_STEP_GLOBAL : HS_STEP_ATTRIBUTE;
    void *key, *value;
    for (intptr_t position = 0; python_functions.next_in_dict(dict, &position, &key, &value);) {
        if (node->is_namespace && is_interned_string(key)) {
            struct node *name = node_of_object(key);
            if (name && !name->path)
                claim_object(name, source_of(node), (struct step){kind, (uintptr_t)key});
            reach(value, node, (struct step){kind, (uintptr_t)key});
        } else {
            reach_item(key, node);
            reach_item(value, node);
        }
    }
}

// From its header on. Before that lie the collector's links.
static struct span body_of(const struct node *node) {
    uintptr_t object = (uintptr_t)object_of(node);
    if (number_of_node(node) <= nodes.block_count)
        return (struct span){object, span_of_node(node).end};
    return (struct span){object, object + OBJECT_FIELD(size_t, python_types[node->type].address, TYPE_BASIC_SIZE)};
}

// Its characters may be in blocks of their own, in more than one encoding.
static void follow_string(struct node *node) {
    const char *string = object_of(node);
    uint32_t form = OBJECT_FIELD(uint32_t, string, STRING_STATE) >> python.layout.string_form_bit;
    size_t end = form & STRING_IS_ASCII && form & STRING_IS_COMPACT
                     ? python.layout.ascii_data
                     : python.layout.compact_data + !(form & STRING_IS_COMPACT) * 8;
    for (size_t offset = STRING_STATE + python.layout.header_extra_bytes + 8; offset < end; offset += 8)
        claim_opaque(FIELD(uintptr_t, string, offset), node);
}

// Its blocks are full of stale items, so only their links count. The last word of each leads to the next.
static void claim_deque_blocks(struct node *deque) {
    enum { LEFT_BLOCK = 24, RIGHT_BLOCK = 32, BLOCK_BYTES = 528 };
    struct span body = body_of(deque);
    uintptr_t last = OBJECT_FIELD(uintptr_t, body.start, RIGHT_BLOCK);
    for (uintptr_t block = OBJECT_FIELD(uintptr_t, body.start, LEFT_BLOCK); block != last;
         block = FIELD(uintptr_t, block, BLOCK_BYTES - 8))
        claim_opaque(block, deque);
    for (const uintptr_t *word = (uintptr_t *)body.start; (uintptr_t)(word + 1) <= body.end; word++)
        if (node_at(*word) && node_at(*word)->size_bytes == BLOCK_BYTES)
            claim_opaque(*word, deque);
}

static void follow_any(struct node *node, const struct python_type *type) {
    struct named_references names;
    names.owner = node, names.attributes = NULL, names.count = names.next = 0;
    // An extension's code may crash in a copy that has no thread state. Its words still tell what it points to.
    frozen_try(find_names, &names);
    if (type->traverse)
        frozen_try(traverse_named, &names);
    else if (type->shape != SHAPE_CODE)
        for (size_t index = 0; index < names.count; index++)
            if (type_if_object((uintptr_t)names.all[index].object))
                reach(names.all[index].object, node, names.all[index].step);
    if (type->shape == SHAPE_DEQUE)
        claim_deque_blocks(node);
    // A weak reference keeps nothing, and a generator has stale words on its stack.
    else if (type->shape != SHAPE_GENERATOR && type->shape != SHAPE_WEAKREF)
        follow_words(body_of(node), source_of(node));
    if (type->flags & (MANAGED_DICT | MANAGED_WEAKREF))
        follow_words((struct span){node->address, (uintptr_t)node->address + 16}, source_of(node));
}

void follow_object(struct node *node) {
    const struct python_type *type = &python_types[node->type];
    const void *object = object_of(node);
    switch (type->shape) {
    case SHAPE_LEAF:
        return;
    case SHAPE_STRING:
        return follow_string(node);
    case SHAPE_DICT:
        return follow_dict(node);
    case SHAPE_LIST:
    case SHAPE_SET:
        claim_opaque(OBJECT_FIELD(uintptr_t, object, type->shape == SHAPE_LIST ? LIST_ITEMS : SET_TABLE), node);
        // fall through
    case SHAPE_TUPLE:
        type->traverse(object, reach_item, node);
        return;
    default:
        return follow_any(node, type);
    }
}

void visit_counted_references(const struct node *node, reference_visitor *visit, void *argument) {
    if (python_types[node->type].traverse)
        python_types[node->type].traverse(object_of(node), visit, argument);
}
