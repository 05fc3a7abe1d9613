// See thread_objects.h.
#include "cpython/thread_objects.h"

#include <string.h>

#include "cpython/interpreter.h"
#include "cpython/unicode.h"
#include "heap/thread_labels.h"

enum { MOST_CHARACTERS = 64 };

// An entry of a dictionary whose keys are all strings. Shared keys have no values here.
struct string_entry {
    const void *key, *value;
};

struct attributes {
    const void *keys;
    const void *const *values; // NULL if the entries have them
};

static bool is_string(const void *string, const char *text) {
    uint8_t found[4 * MOST_CHARACTERS];
    size_t length = strlen(text);
    return string && OBJECT_FIELD(size_t, string, STRING_LENGTH) == length &&
           encode_string(string, MOST_CHARACTERS, found) == length && !memcmp(found, text, length);
}

void thread_object_find(struct thread_object *object, const char *outermost_frame, const void *code) {
    bool is_bootstrap = code && is_string(OBJECT_FIELD(void *, code, CODE_QUALNAME), "Thread._bootstrap");
    object->frame = is_bootstrap ? outermost_frame : NULL;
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

static const void *name_of(struct thread_object *object) {
    uintptr_t self = FIELD(uintptr_t, object->frame, python.layout.frame_locals) & ~(uintptr_t)REFERENCE_TAG_BITS;
    struct attributes attributes = self ? attributes_of((void *)self) : (struct attributes){0};
    const char *keys = attributes.keys;
    if (!keys || FIELD(uint8_t, keys, KEYS_KIND) == KEYS_OF_ANY_TYPE)
        return NULL;
    const struct string_entry *entries = (void *)(keys + KEYS_INDICES + (1ul << FIELD(uint8_t, keys, KEYS_INDEX_BITS)));
    size_t count = FIELD(size_t, keys, KEYS_COUNT);
    if (UNLIKELY(object->index >= count || !object->key || entries[object->index].key != object->key)) {
        for (object->index = 0; object->index < count && !is_string(entries[object->index].key, "_name");)
            object->index++;
        if (object->index == count)
            return NULL;
        object->key = entries[object->index].key;
    }
    return attributes.values ? attributes.values[object->index] : entries[object->index].value;
}

void thread_object_pass_name(struct thread_object *object, struct thread *thread) {
    const void *name = name_of(object);
    if (LIKELY(name == object->name && thread->tid == object->tid) || !name)
        return;
    object->name = name, object->tid = thread->tid;
    if (OBJECT_FIELD(uint64_t, OBJECT_FIELD(void *, name, OBJECT_TYPE), TYPE_FLAGS) & STRING_TYPE) {
        uint8_t text[4 * MOST_CHARACTERS];
        thread_label_rename(thread, (char *)text, encode_string(name, MOST_CHARACTERS, text), NAMED_BY_PYTHON);
    }
}
