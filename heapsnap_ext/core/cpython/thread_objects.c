// See thread_objects.h.
#include "cpython/thread_objects.h"

#include <string.h>

#include "cpython/interpreter.h"
#include "cpython/unicode.h"

enum { MOST_COMPARED = 24 };

// An entry of a dictionary whose keys are all strings. Shared keys have no values here.
struct string_entry {
    const void *key, *value;
};

struct attributes {
    const void *keys;
    const void *const *values; // NULL if the entries have them
};

static bool is_string(const void *string, const char *text) {
    uint8_t found[4 * MOST_COMPARED];
    size_t length = strlen(text);
    return string && OBJECT_FIELD(size_t, string, STRING_LENGTH) == length &&
           encode_string(string, MOST_COMPARED, found) == length && !memcmp(found, text, length);
}

bool is_thread_bootstrap(const void *code) {
    return is_string(OBJECT_FIELD(void *, code, CODE_QUALNAME), "Thread._bootstrap");
}

// An instance has a dictionary only once something has asked for it. Until then its class has the keys.
static struct attributes attributes_of(const void *object) {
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
    return (struct attributes){keys, values ? (const void *const *)(values + layout->values_items) : NULL};
}

const void *thread_name_in(const char *frame, uint32_t *index) {
    uintptr_t self = FIELD(uintptr_t, frame, python.layout.frame_locals) & ~(uintptr_t)REFERENCE_TAG_BITS;
    struct attributes attributes = self ? attributes_of((void *)self) : (struct attributes){0};
    const char *keys = attributes.keys;
    if (!keys || FIELD(uint8_t, keys, KEYS_KIND) == KEYS_OF_ANY_TYPE)
        return NULL;
    const struct string_entry *entries = (void *)(keys + KEYS_INDICES + (1ul << FIELD(uint8_t, keys, KEYS_INDEX_BITS)));
    size_t count = FIELD(size_t, keys, KEYS_COUNT);
    if (*index >= count || !is_string(entries[*index].key, "_name")) {
        for (*index = 0; *index < count && !is_string(entries[*index].key, "_name");)
            ++*index;
        if (*index == count)
            return NULL;
    }
    const void *name = attributes.values ? attributes.values[*index] : entries[*index].value;
    return name && OBJECT_FIELD(uint64_t, OBJECT_FIELD(void *, name, OBJECT_TYPE), TYPE_FLAGS) & STRING_TYPE ? name : NULL;
}
