// See thread_objects.h.
#include "cpython/thread_objects.h"

#include <string.h>

#include "cpython/attributes.h"
#include "cpython/unicode.h"
#include "heap/thread_labels.h"

enum { MOST_CHARACTERS = 64 };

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

static const void *name_of(struct thread_object *object) {
    uintptr_t self = FIELD(uintptr_t, object->frame, python.layout.frame_locals) & ~(uintptr_t)REFERENCE_TAG_BITS;
    struct attributes attributes = self ? attributes_of((void *)self) : (struct attributes){0};
    const char *keys = attributes.keys;
    if (!keys || FIELD(uint8_t, keys, KEYS_KIND) == KEYS_OF_ANY_TYPE)
        return NULL;
    const struct string_entry *entries = entries_of_keys(keys);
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
