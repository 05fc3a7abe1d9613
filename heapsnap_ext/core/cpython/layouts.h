// All that a version of CPython changes: where the core finds what it reads. Tests hold it against the real headers.
#pragma once

#include "base/system.h"

// The same in every version that the core knows, on 64-bit processors.
enum {
    // In objects. A free-threaded build has `header_extra_bytes` before all of these.
    OBJECT_TYPE = 8, OBJECT_SIZE = 16, BYTES_DATA = 32, STRING_LENGTH = 16, STRING_STATE = 32,
    CODE_FLAGS = 48, CODE_FILENAME = 112, CODE_QUALNAME = 128, CODE_LINETABLE = 136,
    TYPE_BASIC_SIZE = 32, TYPE_DEALLOC = 48, TYPE_FLAGS = 168, TYPE_FREE = 320,
    DICT_KEYS_POINTER = 32, DICT_VALUES = 40,

    // In other structures.
    THREAD_INTERPRETER = 16, FRAME_INSTRUCTION = 56,
    KEYS_INDEX_BITS = 9, KEYS_KIND = 10, KEYS_COUNT = 24, KEYS_INDICES = 32,
    CFRAME_PREVIOUS = 16, FRAME_IS_ENTRY = 68, MANAGED_VALUES = -32, // 3.11 only
    THREAD_STATUS = 32,                                              // from 3.13
    CODE_COPIES = 224, COPIES_ENTRIES = 8, FRAME_COPY_INDEX = 72,    // free-threaded: each thread has its own bytecode

    // Values.
    OPTIMIZED_CODE = 1, INLINE_VALUES = 1 << 2, MANAGED_DICT = 1 << 4, HEAP_TYPE = 1 << 9, STRING_TYPE = 1 << 28,
    STRING_WIDTH = 7, STRING_IS_COMPACT = 1 << 3, STRING_IS_ASCII = 1 << 4, // shifted by `string_form_bit`
    THREAD_IS_ACTIVE = 1 << 4, KEYS_OF_ANY_TYPE = 0,
    OWNED_BY_GENERATOR = 1, FIRST_SHIM_OWNER = 3, REFERENCE_TAG_BITS = 3, MOST_TYPE_BYTES = 440,
};

enum releaser { RELEASE_GC, RELEASE_OBJECT, RELEASE_MEMORY };
enum free_list_shape { LINKED, ARRAY, SINGLE };
enum free_list_name { FLOATS, TUPLES, LISTS, DICTS, DICT_KEYS, SLICES, CONTEXTS, FREE_LIST_COUNT };

// Offsets count from the head of the floats' list.
struct free_list {
    int32_t items, count;
    uint8_t shape, releaser;
    uint8_t link;    // where an item holds the next one
    uint8_t repeats; // tuples have a list for each length, with the heads and the counts in two arrays
    int32_t closed;  // a count at which the list takes no item and gives none; 0 if there is no such count
};

struct layout {
    uint8_t minor;
    bool is_free_threaded;
    uint8_t header_extra_bytes, string_form_bit;
    uint16_t thread_cframe; // 0 where the thread state holds the top frame itself
    uint16_t top_frame, frame_code, frame_previous, frame_owner, frame_locals;
    uint16_t code_first_line, code_first_traceable, code_instructions;
    uint16_t ascii_data, compact_data, type_bytes, type_keys, values_items;
    int16_t managed_dict;
    // Roughly where the head of the floats' list is in the interpreter's state, or in each free thread's.
    uint32_t floats;
    uint32_t uniform_list_count; // from 3.14, all lists are pairs of a head and a count, starting with the floats'
    struct free_list free_lists[FREE_LIST_COUNT];
};

enum { FULL = 1 << 30, FLOATS_SEARCH_BYTES = 2048 };

// NULL for a version that the core does not know. `version` is as in PY_VERSION_HEX.
//
// The interpreter's own `_Py_DebugOffsets` cannot stand in for a missing row: the order of its fields changes with each
// minor version, and it describes neither the free lists nor where a frame starts to count.
const struct layout *layout_of(unsigned long version, bool is_free_threaded);
