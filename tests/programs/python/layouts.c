// Holds the core's layout of one CPython against that version's headers. Prints the differences, then a count.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <internal/pycore_context.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "cpython/layouts.c"

#ifndef Py_GIL_DISABLED
#define IS_FREE_THREADED false
#else
#define IS_FREE_THREADED true
#endif

static int checks;

static void check(const char *name, long ours, long theirs) {
    checks++;
    if (ours != theirs)
        printf("%s is %ld, and the headers say %ld\n", name, ours, theirs);
}

#define SAME(ours, theirs) check(#ours, ours, theirs)
#define AT(ours, type, member) SAME(ours, offsetof(type, member))
#define IN_OBJECT(ours, type, member) AT(ours + layout->header_extra_bytes, type, member)
#define STATE(member) (long)offsetof(PyInterpreterState, member)
#define SIZE(type, member) sizeof(((type *)0)->member)

static uint32_t string_state(int kind, int is_compact, int is_ascii) {
    PyASCIIObject string = {.state = {.kind = kind, .compact = is_compact, .ascii = is_ascii}};
    return *(uint32_t *)&string.state;
}

static void check_objects(const struct layout *layout) {
    IN_OBJECT(OBJECT_TYPE, PyObject, ob_type), IN_OBJECT(OBJECT_SIZE, PyVarObject, ob_size);
    IN_OBJECT(BYTES_DATA, PyBytesObject, ob_sval);
    IN_OBJECT(TYPE_DEALLOC, PyTypeObject, tp_dealloc), IN_OBJECT(TYPE_FLAGS, PyTypeObject, tp_flags);
    IN_OBJECT(TYPE_FREE, PyTypeObject, tp_free), SAME(HEAP_TYPE, Py_TPFLAGS_HEAPTYPE);
    SAME(layout->type_bytes, sizeof(PyTypeObject)), SAME(layout->type_bytes <= MOST_TYPE_BYTES, true);
    IN_OBJECT(STRING_LENGTH, PyASCIIObject, length), IN_OBJECT(STRING_STATE, PyASCIIObject, state);
    SAME(STRING_WIDTH << layout->string_form_bit, string_state(7, 0, 0));
    SAME(STRING_IS_COMPACT << layout->string_form_bit, string_state(0, 1, 0));
    SAME(STRING_IS_ASCII << layout->string_form_bit, string_state(0, 0, 1));
    SAME(layout->ascii_data, sizeof(PyASCIIObject)), SAME(layout->compact_data, sizeof(PyCompactUnicodeObject));
    AT(layout->compact_data, PyUnicodeObject, data);
    IN_OBJECT(CODE_FLAGS, PyCodeObject, co_flags), SAME(OPTIMIZED_CODE, CO_OPTIMIZED);
    IN_OBJECT(CODE_FILENAME, PyCodeObject, co_filename), IN_OBJECT(CODE_QUALNAME, PyCodeObject, co_qualname);
    IN_OBJECT(CODE_LINETABLE, PyCodeObject, co_linetable);
    AT(layout->code_first_line, PyCodeObject, co_firstlineno);
    AT(layout->code_first_traceable, PyCodeObject, _co_firsttraceable);
    AT(layout->code_instructions, PyCodeObject, co_code_adaptive);
}

static void check_attributes(const struct layout *layout) {
    IN_OBJECT(DICT_KEYS_POINTER, PyDictObject, ma_keys), IN_OBJECT(DICT_VALUES, PyDictObject, ma_values);
    AT(KEYS_INDEX_BITS, PyDictKeysObject, dk_log2_index_bytes), AT(KEYS_KIND, PyDictKeysObject, dk_kind);
    AT(KEYS_COUNT, PyDictKeysObject, dk_nentries), AT(KEYS_INDICES, PyDictKeysObject, dk_indices);
    SAME(KEYS_OF_ANY_TYPE, DICT_KEYS_GENERAL), SAME(16, sizeof(PyDictUnicodeEntry));
    AT(layout->type_keys, PyHeapTypeObject, ht_cached_keys), AT(layout->values_items, PyDictValues, values);
    IN_OBJECT(TYPE_BASIC_SIZE, PyTypeObject, tp_basicsize), SAME(MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
    SAME(STRING_TYPE, Py_TPFLAGS_UNICODE_SUBCLASS);
#if PY_MINOR_VERSION > 12
    SAME(layout->managed_dict, MANAGED_DICT_OFFSET), SAME(INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
#endif
}

static void check_frames(const struct layout *layout) {
    AT(THREAD_INTERPRETER, PyThreadState, interp), AT(layout->frame_previous, _PyInterpreterFrame, previous);
    AT(layout->frame_owner, _PyInterpreterFrame, owner), SAME(1, SIZE(_PyInterpreterFrame, owner));
    AT(layout->frame_locals, _PyInterpreterFrame, localsplus), SAME(OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    SAME((int)FRAME_OWNED_BY_THREAD < FIRST_SHIM_OWNER && (int)FRAME_OWNED_BY_FRAME_OBJECT < FIRST_SHIM_OWNER, true);
#if PY_MINOR_VERSION < 13
    AT(layout->thread_cframe, PyThreadState, cframe), AT(layout->top_frame, _PyCFrame, current_frame);
    AT(layout->frame_code, _PyInterpreterFrame, f_code), AT(FRAME_INSTRUCTION, _PyInterpreterFrame, prev_instr);
#else
    PyThreadState active = {._status.active = 1};
    SAME(THREAD_IS_ACTIVE, *(uint32_t *)((char *)&active + THREAD_STATUS));
    SAME(layout->thread_cframe, 0), AT(layout->top_frame, PyThreadState, current_frame);
    AT(layout->frame_code, _PyInterpreterFrame, f_executable), AT(FRAME_INSTRUCTION, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
    AT(CFRAME_PREVIOUS, _PyCFrame, previous), AT(FRAME_IS_ENTRY, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION < 14
    SAME(FIRST_SHIM_OWNER, FRAME_OWNED_BY_CSTACK);
#else
    SAME(FIRST_SHIM_OWNER, FRAME_OWNED_BY_INTERPRETER), SAME(Py_TAG_BITS & ~REFERENCE_TAG_BITS, 0);
#endif
#ifdef Py_GIL_DISABLED
    AT(CODE_COPIES, PyCodeObject, co_tlbc), AT(COPIES_ENTRIES, _PyCodeArray, entries);
    AT(FRAME_COPY_INDEX, _PyInterpreterFrame, tlbc_index);
#endif
}

#if PY_MINOR_VERSION < 13
#define FLOATS_HEAD STATE(float_state.free_list)
#define EACH_LIST(DO)                                                                                                  \
    DO(FLOATS, float_state.free_list, float_state.numfree) DO(TUPLES, tuple.free_list, tuple.numfree[0])               \
    DO(LISTS, list.free_list, list.numfree) DO(DICTS, dict_state.free_list, dict_state.numfree)                        \
    DO(DICT_KEYS, dict_state.keys_free_list, dict_state.keys_numfree) DO(CONTEXTS, context.freelist, context.numfree)
#define SLICE_CACHE slice_cache
#elif PY_MINOR_VERSION == 13
#define OF(name) object_state.freelists.name
#define FLOATS_HEAD STATE(OF(floats.items))
#define EACH_LIST(DO)                                                                                                  \
    DO(FLOATS, OF(floats.items), OF(floats.numfree)) DO(TUPLES, OF(tuples.items), OF(tuples.numfree[0]))               \
    DO(LISTS, OF(lists.items), OF(lists.numfree)) DO(DICTS, OF(dicts.items), OF(dicts.numfree))                        \
    DO(DICT_KEYS, OF(dictkeys.items), OF(dictkeys.numfree)) DO(CONTEXTS, OF(contexts.items), OF(contexts.numfree))
#define SLICE_CACHE OF(slices.slice_cache)
#elif IS_FREE_THREADED
#define FLOATS_HEAD (long)offsetof(_PyThreadStateImpl, freelists.floats)
#else
#define FLOATS_HEAD STATE(object_state.freelists.floats)
#endif

static void check_free_lists(const struct layout *layout) {
    SAME(labs((long)layout->floats - FLOATS_HEAD) < FLOATS_SEARCH_BYTES, true);
#if PY_MINOR_VERSION < 14
    const struct free_list *lists = layout->free_lists;
#define CHECK_LIST(name, their_items, their_count)                                                                     \
    SAME(lists[name].items, STATE(their_items) - FLOATS_HEAD);                                                         \
    SAME(lists[name].count, STATE(their_count) - FLOATS_HEAD);                                                         \
    SAME(sizeof(int32_t), SIZE(PyInterpreterState, their_count));                                                      \
    SAME(lists[name].shape == LINKED, SIZE(PyInterpreterState, their_items) == lists[name].repeats * sizeof(void *));
    EACH_LIST(CHECK_LIST)
    SAME(lists[SLICES].items, STATE(SLICE_CACHE) - FLOATS_HEAD), SAME(lists[TUPLES].repeats, PyTuple_NFREELISTS);
    AT(lists[TUPLES].link, PyTupleObject, ob_item), AT(lists[CONTEXTS].link, PyContext, ctx_weakreflist);
    SAME(layout->uniform_list_count, 0);
#else
    AT(0, struct _Py_freelists, floats), AT(0, struct _Py_freelist, freelist), AT(8, struct _Py_freelist, size);
    SAME(16 * layout->uniform_list_count, sizeof(struct _Py_freelists));
#endif
}

int main(void) {
    const struct layout *layout = layout_of(PY_VERSION_HEX, IS_FREE_THREADED);
    check_objects(layout), check_attributes(layout), check_frames(layout), check_free_lists(layout);
    SAME(!layout_of(PY_VERSION_HEX >> 16 << 16 | 0xb1, false), true); // a beta
    printf("%d checks\n", checks);
}
