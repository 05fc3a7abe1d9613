// See free_lists.h.
#include "cpython/free_lists.h"

#include <string.h>

#include "state/session.h"

// A closed one has no head, so that it gives nothing, and a count so high that it takes nothing.
// The low bits of that count keep the former head, for the day that the list is reopened.
struct uniform_list {
    void *head;
    int64_t count;
};
#define CLOSED_COUNT (INT64_C(1) << 62)

typedef void destructor(void *object);

static const int32_t HIGH = FULL, ZERO = 0;
const int32_t *watched_high_count = &HIGH, *watched_zero_count = &ZERO;

// Written by the thread that has set `is_tending`, or while no other runs Python code.
void *tended_interpreter;
static size_t floats_offset; // of the floats' head, within whatever owns the lists; 0 while they are open
static char *floats;         // that head in `tended_interpreter`
static bool is_tending;
static void (*after_reopening)(void); // set by any thread, to ask for the reopening
static destructor *original_destructors[FREE_LIST_COUNT];
static _Alignas(16) char stand_in_types[2][MOST_TYPE_BYTES];

static bool is_in_main_interpreter(void) {
    void *thread_state = python.attached_state();
    return thread_state && FIELD(void *, thread_state, THREAD_INTERPRETER) == python.main_interpreter();
}

// Where the lists lie depends on the processor and the build, so a float is freed and searched for.
static size_t find_floats(const void *owner) {
    size_t first = python.layout.floats - FLOATS_SEARCH_BYTES;
    void *probe = python.make_float(0.5);
    python.drop_reference(probe);
    for (size_t offset = first; probe && offset < first + 2 * FLOATS_SEARCH_BYTES; offset += sizeof probe)
        if (FIELD(void *, owner, offset) == probe)
            return offset;
    return 0;
}

// A negative count means that the owner is ending, and has closed the list itself.
static void close_uniform_lists(void *owner) {
    struct uniform_list *lists = &FIELD(struct uniform_list, owner, floats_offset);
    for (struct uniform_list *list = lists; list < lists + python.layout.uniform_list_count; list++)
        if (list->count >= 0 && list->count < CLOSED_COUNT)
            *list = (struct uniform_list){NULL, CLOSED_COUNT | (intptr_t)list->head};
}

static void reopen_uniform_lists(void *owner) {
    struct uniform_list *lists = &FIELD(struct uniform_list, owner, floats_offset);
    for (struct uniform_list *list = lists; list < lists + python.layout.uniform_list_count; list++) {
        if (list->count < CLOSED_COUNT)
            continue;
        *list = (struct uniform_list){(void *)(list->count - CLOSED_COUNT), 0};
        for (void *item = list->head; item; item = *(void **)item)
            list->count++;
    }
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
    void *owner = layout->is_free_threaded ? python.attached_state() : python.main_interpreter();
    STORE(floats_offset, find_floats(owner));
    if (!floats_offset) {
        if (enter_core()) {
            session_flag(HS_OPEN_FREE_LISTS);
            leave_core();
        }
        return;
    }
    STORE(tended_interpreter, layout->is_free_threaded ? NULL : owner);
    if (layout->uniform_list_count) {
        close_uniform_lists(owner);
        return;
    }
    floats = (char *)owner + floats_offset;
    swap_destructors(true);
}

static void watch_counts(void) {
    const struct free_list *lists = python.layout.free_lists;
    STORE(watched_high_count, floats ? (int32_t *)(floats + lists[FLOATS].count) : &HIGH);
    if (floats && !lists[DICT_KEYS].closed)
        watched_zero_count = (int32_t *)(floats + lists[DICT_KEYS].count);
}

void free_lists_tend(void) {
    if (!is_in_main_interpreter() || __atomic_exchange_n(&is_tending, true, __ATOMIC_ACQUIRE))
        return;
    void (*then)(void) = LOAD(after_reopening);
    if (then || python_status.is_finalizing())
        free_lists_reopen();
    else if (!floats_offset)
        close_lists();
    watch_counts();
    if (then)
        then();
    if (LOAD(after_reopening) != then) // asked meanwhile
        STORE(watched_high_count, &ZERO);
    bool were_reopened = *watched_high_count < FULL / 2;
    for (enum free_list_name name = 0; floats && name < FREE_LIST_COUNT; name++)
        if (were_reopened || name == DICT_KEYS)
            empty(name);
    PUBLISH(is_tending, false);
}

void free_lists_close(void) {
    STORE(after_reopening, NULL);
    STORE(watched_high_count, &ZERO);
}

void free_lists_reopen_soon(void (*then)(void)) {
    STORE(after_reopening, then);
    STORE(watched_high_count, &ZERO);
}

void free_lists_forget(void) {
    floats_offset = 0;
    floats = tended_interpreter = NULL;
}

// Before 3.14, a subinterpreter has only those lists closed that a count alone closes, and keeps their items.
void free_lists_close_others(void *thread_state) {
    const struct layout *layout = &python.layout;
    size_t offset = LOAD(floats_offset);
    char *owner = layout->is_free_threaded ? thread_state : FIELD(char *, thread_state, THREAD_INTERPRETER);
    if (!offset)
        return;
    if (layout->uniform_list_count) {
        if (FIELD(struct uniform_list, owner, offset).count < CLOSED_COUNT)
            close_uniform_lists(owner);
    } else if (FIELD(int32_t, owner + offset, layout->free_lists[FLOATS].count) < FULL / 2) {
        for (const struct free_list *list = layout->free_lists; list < layout->free_lists + FREE_LIST_COUNT; list++)
            for (int index = 0; list->closed == FULL && index < list->repeats; index++)
                (&FIELD(int32_t, owner + offset, list->count))[index] = FULL;
    }
}

static void change_all_threads(void (*change)(void *owner)) {
    void *interpreter = python.main_interpreter();
    python.stop_the_world(interpreter);
    for (void *state = python.first_thread_state(interpreter); state; state = python.next_thread_state(state))
        change(state);
    python.start_the_world(interpreter);
}

void free_lists_close_all_threads(void) {
    if (python.layout.is_free_threaded && (floats_offset = find_floats(python.attached_state())))
        change_all_threads(close_uniform_lists);
}

void free_lists_reopen_all_threads(void) {
    if (python.layout.is_free_threaded && floats_offset)
        change_all_threads(reopen_uniform_lists);
}

void free_lists_reopen(void) {
    const struct layout *layout = &python.layout;
    watched_high_count = &HIGH;
    watched_zero_count = &ZERO;
    if (floats_offset && layout->uniform_list_count) {
        reopen_uniform_lists(tended_interpreter ?: python.attached_state());
    } else if (floats_offset) {
        swap_destructors(false);
        for (const struct free_list *list = layout->free_lists; list < layout->free_lists + FREE_LIST_COUNT; list++) {
            int32_t *counts = (int32_t *)(floats + list->count);
            for (int index = 0; list->closed && index < list->repeats; index++)
                counts[index] = counts[index] == list->closed ? 0 : counts[index];
        }
    }
    free_lists_forget();
}
