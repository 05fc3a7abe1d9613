// All that a version of CPython changes: where the core finds what it reads. Tests hold it against the real headers.
#pragma once

#include "base/system.h"

// The same in every version that the core knows, on 64-bit processors.
enum {
    OBJECT_TYPE = 8, OBJECT_SIZE = 16, TYPE_DEALLOC = 48, BYTES_DATA = 32, STRING_LENGTH = 16, STRING_STATE = 32,
    CODE_FILENAME = 112, CODE_QUALNAME = 128, CODE_LINETABLE = 136, THREAD_INTERPRETER = 16, FRAME_INSTRUCTION = 56,
    CODE_FLAGS = 48, OPTIMIZED_CODE = 1, TYPE_FLAGS = 168, TYPE_FREE = 320, HEAP_TYPE = 1 << 9,
    STRING_WIDTH_BIT = 2, STRING_COMPACT_BIT = 5, STRING_ASCII_BIT = 6,
    CFRAME_PREVIOUS = 16, FRAME_IS_ENTRY = 68, // 3.11 only
    OWNED_BY_GENERATOR = 1, FIRST_SHIM_OWNER = 3, CODE_TAG_BITS = 3, MOST_TYPE_BYTES = 424,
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
    uint16_t thread_cframe; // 0 where the thread state holds the top frame itself
    uint16_t top_frame, frame_code, frame_previous, frame_owner;
    uint16_t code_first_line, code_first_traceable, code_instructions;
    uint16_t ascii_data, compact_data, type_bytes;
    uint32_t floats;             // roughly where the head of the floats' list is in the interpreter's state
    uint32_t uniform_list_count; // from 3.14, all lists are pairs of a head and a count, starting with the floats'
    struct free_list free_lists[FREE_LIST_COUNT];
};

enum { FULL = 1 << 30, FLOATS_SEARCH_BYTES = 2048, MOST_UNIFORM_LISTS = 48 };

// NULL for a version that the core does not know. `version` is as in PY_VERSION_HEX.
const struct layout *layout_of(unsigned long version);
