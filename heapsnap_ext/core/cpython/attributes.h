// Finds the attributes of an instance without calling the interpreter.
#pragma once

#include "cpython/interpreter.h"

// An entry of a dictionary whose keys are all strings. Shared keys have no values here.
struct string_entry {
    const void *key, *value;
};

struct attributes {
    const void *dict, *keys;
    const void *const *values; // NULL if the entries have them
};

HOT const struct string_entry *entries_of_keys(const void *keys) {
    return &FIELD(struct string_entry, keys, KEYS_INDICES + (1ul << FIELD(uint8_t, keys, KEYS_INDEX_BITS)));
}

// An instance has a dictionary only once something has asked for it. Until then its class has the keys.
static inline struct attributes attributes_of(const void *object) {
    const struct layout *layout = &python.layout;
    const void *type = OBJECT_FIELD(void *, object, OBJECT_TYPE);
    uint64_t flags = OBJECT_FIELD(uint64_t, type, TYPE_FLAGS);
    if (!(flags & MANAGED_DICT))
        return (struct attributes){0};
    const char *dict = FIELD(char *, object, layout->managed_dict), *values = NULL;
    if (layout->minor == 11)
        values = FIELD(char *, object, MANAGED_VALUES);
    else if (layout->minor == 12 && (uintptr_t)dict & 1)
        values = dict + 1, dict = NULL;
    else if (layout->minor > 12 && flags & INLINE_VALUES)
        values = (const char *)object + OBJECT_FIELD(size_t, type, TYPE_BASIC_SIZE);
    if (dict)
        values = OBJECT_FIELD(char *, dict, DICT_VALUES);
    else if (!values)
        return (struct attributes){0};
    const void *keys = dict ? OBJECT_FIELD(void *, dict, DICT_KEYS_POINTER) : FIELD(void *, type, layout->type_keys);
    return (struct attributes){dict, keys, values ? (const void *const *)(values + layout->values_items) : NULL};
}
