// See free_lists.h.
#include "cpython/free_lists.h"

#include <string.h>

#include "cpython/interpreter.h"
#include "state/session.h"

struct uniform_list {
    void *head;
    int64_t count;
};

typedef void destructor(void *object);

static const int32_t HIGH = FULL, ZERO = 0;
const int32_t *watched_high_count = &HIGH, *watched_zero_count = &ZERO;

// All with the GIL.
static char *floats; // the head of the floats' list; NULL while the lists are open
static bool is_tending;
static struct uniform_list set_aside[MOST_UNIFORM_LISTS];
static destructor *original_destructors[FREE_LIST_COUNT];
static _Alignas(16) char stand_in_types[2][MOST_TYPE_BYTES];

static bool is_in_main_interpreter(void) {
    void *thread_state = python.this_thread_state();
    return thread_state && FIELD(void *, thread_state, THREAD_INTERPRETER) == python.main_interpreter();
}

// Where the lists lie depends on the processor and the build, so a float is freed and looked for.
static char *find_floats(void) {
    char *first = (char *)python.main_interpreter() + python.layout.floats - FLOATS_SEARCH_BYTES;
    void *probe = python.make_float(0.5);
    python.drop_reference(probe);
    for (char *place = first; probe && place < first + 2 * FLOATS_SEARCH_BYTES; place += sizeof probe)
        if (*(void **)place == probe)
            return place;
    return NULL;
}

static void empty(enum free_list_name name) {
    const struct free_list *list = &python.layout.free_lists[name];
    destructor *release = python.releasers[list->releaser];
    for (int index = 0; index < list->repeats; index++) {
        void **items = (void **)(floats + list->items) + index;
        int32_t *count = (int32_t *)(floats + list->count) + index;
        while (list->shape == ARRAY && *count > 0)
            release(items[--*count]);
        for (void *item; list->shape != ARRAY && (item = *items); release(item))
            *items = list->shape == LINKED ? FIELD(void *, item, list->link) : NULL;
        if (list->shape != SINGLE)
            *count = list->closed;
    }
}

// The original destructor recycles only the exact type, and defers deep nesting only for a type that has it as its own.
// A copy of the type satisfies both. A static subtype that has inherited the destructor needs the copy too.
static bool is_destroyed_like(const void *type, const void *base) {
    return type == base || (FIELD(void *, type, TYPE_DEALLOC) == FIELD(void *, base, TYPE_DEALLOC) &&
                            FIELD(void *, type, TYPE_FREE) == FIELD(void *, base, TYPE_FREE) &&
                            !(FIELD(uint64_t, type, TYPE_FLAGS) & HEAP_TYPE));
}

static void destroy_as_stand_in(enum free_list_name name, void *type, void *object) {
    if (is_destroyed_like(FIELD(void *, object, OBJECT_TYPE), type))
        FIELD(void *, object, OBJECT_TYPE) = stand_in_types[name - LISTS];
    original_destructors[name](object);
}

static void empty_after_destroying(enum free_list_name name) {
    if (floats && (python.layout.minor < 12 || is_in_main_interpreter()))
        empty(name);
}

static void destroy_list(void *list) { destroy_as_stand_in(LISTS, python.list_type, list); }

static void destroy_dict(void *dict) {
    destroy_as_stand_in(DICTS, python.dict_type, dict);
    if (*watched_zero_count)
        empty_after_destroying(DICT_KEYS);
}

static void destroy_slice(void *slice) {
    original_destructors[SLICES](slice);
    empty_after_destroying(SLICES);
}

static void destroy_context(void *context) {
    original_destructors[CONTEXTS](context);
    empty_after_destroying(CONTEXTS);
}

// Lists that no count closes are kept empty by their type's destructor.
static void swap_destructors(bool is_closing) {
    const struct {
        enum free_list_name name;
        void *type;
        destructor *own;
    } swaps[] = {{LISTS, python.list_type, destroy_list},
                 {DICTS, python.dict_type, destroy_dict},
                 {SLICES, python.slice_type, destroy_slice},
                 {CONTEXTS, python.context_type, destroy_context}};
    for (size_t index = 0; index < COUNT_OF(swaps); index++) {
        enum free_list_name name = swaps[index].name;
        destructor **slot = &FIELD(destructor *, swaps[index].type, TYPE_DEALLOC);
        if (python.layout.free_lists[name].closed)
            continue;
        if (!original_destructors[name]) {
            original_destructors[name] = *slot;
            if (name <= DICTS)
                memcpy(stand_in_types[name - LISTS], swaps[index].type, python.layout.type_bytes);
        }
        if (*slot == (is_closing ? original_destructors[name] : swaps[index].own))
            *slot = is_closing ? swaps[index].own : original_destructors[name];
    }
}

static void close_lists(void) {
    const struct layout *layout = &python.layout;
    watched_high_count = &HIGH;
    if (!(floats = find_floats())) {
        if (enter_core()) {
            session_flag(HS_OPEN_FREE_LISTS);
            leave_core();
        }
        return;
    }
    struct uniform_list *lists = (struct uniform_list *)floats;
    for (size_t index = 0; index < layout->uniform_list_count; index++) {
        set_aside[index] = lists[index];
        lists[index] = (struct uniform_list){NULL, FULL};
    }
    if (layout->uniform_list_count)
        return;
    swap_destructors(true);
    watched_high_count = (int32_t *)(floats + layout->free_lists[FLOATS].count);
    if (!layout->free_lists[DICT_KEYS].closed)
        watched_zero_count = (int32_t *)(floats + layout->free_lists[DICT_KEYS].count);
}

void free_lists_tend(void) {
    if (!is_in_main_interpreter() || is_tending)
        return;
    if (python_status.is_finalizing()) {
        free_lists_reopen();
        return;
    }
    is_tending = true;
    if (!floats)
        close_lists();
    bool were_reopened = *watched_high_count < FULL / 2;
    for (enum free_list_name name = 0; floats && name < FREE_LIST_COUNT; name++)
        if (were_reopened || name == DICT_KEYS)
            empty(name);
    is_tending = false;
}

void free_lists_close(void) {
    if (!floats)
        watched_high_count = &ZERO;
}

void free_lists_forget(void) { floats = NULL; }

// Such a count only decides whether the list takes an item, so a race with its owner does no harm.
void free_lists_close_in_subinterpreter(void) {
    const struct layout *layout = &python.layout;
    char *main_floats = LOAD(floats), *main = python.main_interpreter();
    char *own = FIELD(char *, python.this_thread_state(), THREAD_INTERPRETER);
    if (!main_floats || own == main)
        return;
    char *own_floats = own + (main_floats - main);
    for (size_t index = 0; index < layout->uniform_list_count; index++)
        STORE(((struct uniform_list *)own_floats)[index].count, FULL);
    for (const struct free_list *list = layout->free_lists; list < layout->free_lists + FREE_LIST_COUNT; list++)
        for (int index = 0; list->closed == FULL && index < list->repeats; index++)
            STORE(((int32_t *)(own_floats + list->count))[index], FULL);
}

void free_lists_reopen(void) {
    const struct layout *layout = &python.layout;
    watched_high_count = &HIGH;
    watched_zero_count = &ZERO;
    if (!floats)
        return;
    memcpy(floats, set_aside, layout->uniform_list_count * sizeof *set_aside);
    if (!layout->uniform_list_count)
        swap_destructors(false);
    for (const struct free_list *list = layout->free_lists; list < layout->free_lists + FREE_LIST_COUNT; list++) {
        int32_t *counts = (int32_t *)(floats + list->count);
        for (int index = 0; list->closed && index < list->repeats; index++)
            counts[index] = counts[index] == list->closed ? 0 : counts[index];
    }
    floats = NULL;
}
