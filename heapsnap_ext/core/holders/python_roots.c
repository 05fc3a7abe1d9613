// See python_roots.h.
#include "holders/python_roots.h"

#include <string.h>

#include "cpython/unicode.h"
#include "holders/native_roots.h"
#include "holders/python_objects.h"
#include "holders/regions.h"

enum { INTERPRETER_SEARCH_BYTES = 16 << 10, MOST_TEXT = 512, MOST_THREADS = 1 << 16, MOST_FRAMES = 1 << 20 };
enum { LEAST_STATE_BYTES = 256, MOST_STATE_BYTES = 32 << 10, TEMPORARY_WORDS = 16, MOST_RESERVED = 1 << 20 };

static const void *interpreter, **thread_states;
static size_t thread_count;
static struct reserved {
    uint32_t node;
    enum whose whose;
} *reserved;
static size_t reserved_count;

static const char *text_of(const void *string, char text[4 * MOST_TEXT + 1]) {
    text[has_shape(string, SHAPE_STRING) ? encode_string(string, MOST_TEXT, (uint8_t *)text) : 0] = 0;
    return text;
}

// It decides only which of two holders is named first.
static enum whose whose_file(const void *file) {
    char text[4 * MOST_TEXT + 1];
    text_of(file, text);
    bool is_installed = strstr(text, "-packages/") || strstr(text, "/lib/python3") || strstr(text, "/lib64/python3");
    return !*text || is_installed || !strncmp(text, "<frozen", 7) ? LIBRARIES : USERS;
}

static bool is_same_text(const void *string, const void *other) {
    char text[4 * MOST_TEXT + 1], other_text[4 * MOST_TEXT + 1];
    return string == other || !strcmp(text_of(string, text), text_of(other, other_text));
}

static struct node *reserve(const void *object, uint32_t path, enum whose whose) {
    struct node *node = node_of_object(object);
    if (!node || !node->is_object || node->path || reserved_count == MOST_RESERVED)
        return NULL;
    reserve_node(node, path);
    reserved[reserved_count++] = (struct reserved){number_of_node(node), whose};
    return node;
}

static void reserve_classes(const void *globals, const void *module_name, uint32_t path, enum whose whose) {
    void *name, *value;
    for (intptr_t position = 0; python_functions.next_in_dict(globals, &position, &name, &value);) {
        uint16_t type = type_of_object(value);
        if (python_types[type].shape != SHAPE_CLASS || !(OBJECT_FIELD(uint64_t, value, TYPE_FLAGS) & HEAP_TYPE))
            continue;
        const void *home = find_in_dict(OBJECT_FIELD(void *, value, TYPE_DICT), "__module__");
        if (home && is_same_text(home, module_name) && is_interned_string(name)) {
            uint32_t class_path = path_after(path, (struct step){HS_STEP_GLOBAL, (uintptr_t)name}, type);
            paths[class_path].count += !!reserve(value, class_path, whose);
        }
    }
}

static void reserve_module(void *module) {
    const void *globals = has_shape(module, SHAPE_MODULE) ? OBJECT_FIELD(void *, module, MODULE_DICT) : NULL;
    const void *name = globals ? find_in_dict(globals, "__name__") : NULL;
    char text[4 * MOST_TEXT + 1];
    if (!name || !*text_of(name, text))
        return;
    enum whose whose = strcmp(text, "__main__") ? whose_file(find_in_dict(globals, "__file__")) : USERS;
    uint32_t path = root_path(HS_STEP_MODULE, (uintptr_t)name);
    paths[path].is_librarys = whose == LIBRARIES;
    struct node *namespace = reserve(globals, path, whose);
    if (namespace)
        namespace->is_namespace = true;
    reserve(module, path, whose);
    reserve_classes(globals, name, path, whose);
}

// The functions that give `sys.modules` need a thread state, and its place in the interpreter's state varies.
static void reserve_modules(void *unused) {
    for (void *const *word = interpreter; (char *)word < (char *)interpreter + INTERPRETER_SEARCH_BYTES; word++) {
        if (!has_shape(*word, SHAPE_DICT) || !has_shape(find_in_dict(*word, "sys"), SHAPE_MODULE) ||
            !has_shape(find_in_dict(*word, "builtins"), SHAPE_MODULE))
            continue;
        // A module stands after those that it imports, so a name goes to where it was defined. The script is last.
        void *name, *module, *script = find_in_dict(*word, "__main__");
        for (intptr_t position = 0; python_functions.next_in_dict(*word, &position, &name, &module);)
            if (module != script)
                frozen_try(reserve_module, module);
        return reserve_module(script);
    }
}

static void add_thread_state(const void *state) {
    for (size_t index = 0; index < thread_count; index++)
        if (thread_states[index] == state)
            return;
    if (thread_count < MOST_THREADS)
        thread_states[thread_count++] = state;
}

// An interpreter that is ending has already taken its daemon threads off its list.
static void find_thread_states(void *unused) {
    for (void *state = python.first_thread_state((void *)interpreter); state && thread_count < MOST_THREADS;
         state = python.next_thread_state(state))
        thread_states[thread_count++] = state;
    if (!python_status.is_finalizing())
        return;
    for (const struct node *node = nodes.all + 1; node <= nodes.all + nodes.block_count; node++, frozen_progress++) {
        if (node->size_bytes < LEAST_STATE_BYTES || node->size_bytes > MOST_STATE_BYTES)
            continue;
        for (uintptr_t start = node->address; start <= (uintptr_t)node->address + node->is_padded * PADDING_BYTES;
             start += PADDING_BYTES)
            if (FIELD(void *, start, THREAD_INTERPRETER) == interpreter)
                add_thread_state((void *)start);
    }
}

// Frames that have returned leave stale words in the rest of their chunk. A thread's state has the chunk, its top and
// its end in a row, and the chunk has its size in its second word.
static void leave_out_dead_frames(void *state) {
    for (const uintptr_t *word = state; word < (uintptr_t *)state + LEAST_STATE_BYTES / 8 + 8; word++)
        if (word[0] % page_bytes() == 0 && word[0] < word[1] && word[1] <= word[2] && region_at(word[0]) &&
            word[2] - word[0] == FIELD(uintptr_t, word[0], 8))
            return native_roots_leave_out((struct span){word[1], word[2]});
}

void python_roots_find(void) {
    reserved = frozen_allocate(MOST_RESERVED, sizeof *reserved);
    thread_states = frozen_allocate(MOST_THREADS, sizeof *thread_states);
    if ((interpreter = python.main_interpreter())) {
        frozen_try(reserve_modules, NULL);
        frozen_try(find_thread_states, NULL);
    }
    for (size_t index = 0; index < thread_count; index++)
        frozen_try(leave_out_dead_frames, (void *)thread_states[index]);
}

void python_roots_claim_modules(enum whose whose) {
    for (size_t index = 0; index < reserved_count; index++)
        if (reserved[index].whose == whose)
            queue_node(&nodes.all[reserved[index].node]);
}

struct frame_walk {
    const void *state;
    bool wants_temporaries;
    enum whose whose;
};

static void walk_frames(void *argument) {
    const struct frame_walk *walk = argument;
    const char *frame = python_top_frame(walk->state);
    for (size_t count = 0; frame && count < MOST_FRAMES;
         frame = FIELD(char *, frame, python.layout.frame_previous), count++) {
        const void *code = code_of_frame(frame);
        if (!code || (!walk->wants_temporaries && whose_file(OBJECT_FIELD(void *, code, CODE_FILENAME)) != walk->whose))
            continue;
        uint32_t path = root_path(HS_STEP_FUNCTION, OBJECT_FIELD(uintptr_t, code, CODE_QUALNAME));
        const uintptr_t *temporaries = after_locals(frame, code);
        if (walk->wants_temporaries)
            follow_words((struct span){(uintptr_t)temporaries, (uintptr_t)(temporaries + TEMPORARY_WORDS)},
                         root_source(path));
        else
            follow_locals(frame, path);
    }
}

static void walk_threads(struct frame_walk walk) {
    for (size_t index = 0; index < thread_count; index++) {
        walk.state = thread_states[index];
        frozen_try(walk_frames, &walk);
    }
}

void python_roots_claim_locals(enum whose whose) { walk_threads((struct frame_walk){.whose = whose}); }

void python_roots_claim_temporaries(void) { walk_threads((struct frame_walk){.wants_temporaries = true}); }
