// See layouts.h.
#include "cpython/layouts.h"

enum { TUPLE_LENGTHS = 20, TUPLE_LINK = 24, CONTEXT_LINK = 32, RELEASE_CANDIDATE = 0xc };

#define FROM_3_14 .top_frame = 72, .frame_code = 0, .frame_previous = 8, .frame_locals = 80, .values_items = 8
#define WITH_GIL                                                                                                       \
    FROM_3_14, .frame_owner = 74, .code_first_line = 68, .code_first_traceable = 192, .code_instructions = 208,        \
    .managed_dict = -24, .string_form_bit = 2, .ascii_data = 40, .compact_data = 56
#define FREE_THREADED                                                                                                  \
    FROM_3_14, .frame_owner = 78, .code_first_line = 84, .code_first_traceable = 208, .code_instructions = 232,        \
    .managed_dict = -8, .string_form_bit = 8, .ascii_data = 56, .compact_data = 72,                                    \
    .is_free_threaded = true, .header_extra_bytes = 16

static const struct layout LAYOUTS[] = {
    {.minor = 11, .thread_cframe = 56, .top_frame = 8, .frame_code = 32, .frame_previous = 48, .frame_owner = 69,
     .code_first_line = 72, .code_first_traceable = 168, .code_instructions = 184,
     .frame_locals = 72, .type_keys = 872, .managed_dict = -24,
     .string_form_bit = 2, .ascii_data = 48, .compact_data = 72, .type_bytes = 408, .floats = 3616,
     .free_lists = {[FLOATS] = {0, -8, LINKED, RELEASE_OBJECT, OBJECT_TYPE, 1, FULL},
                    [TUPLES] = {16, 176, LINKED, RELEASE_GC, TUPLE_LINK, TUPLE_LENGTHS, FULL},
                    [LISTS] = {256, 896, ARRAY, RELEASE_GC, 0, 1, 0},
                    [DICTS] = {904, 1544, ARRAY, RELEASE_GC, 0, 1, 0},
                    [DICT_KEYS] = {1552, 2192, ARRAY, RELEASE_OBJECT, 0, 1, 0},
                    [SLICES] = {8, 0, SINGLE, RELEASE_GC, 0, 1, 0},
                    [CONTEXTS] = {3496, 3504, LINKED, RELEASE_GC, CONTEXT_LINK, 1, 0}}},
    {.minor = 12, .thread_cframe = 56, .top_frame = 0, .frame_code = 0, .frame_previous = 8, .frame_owner = 70,
     .code_first_line = 68, .code_first_traceable = 176, .code_instructions = 192,
     .frame_locals = 72, .type_keys = 880, .managed_dict = -24,
     .string_form_bit = 2, .ascii_data = 40, .compact_data = 56, .type_bytes = 416, .floats = 267416,
     .free_lists = {[FLOATS] = {0, -8, LINKED, RELEASE_OBJECT, OBJECT_TYPE, 1, FULL},
                    [TUPLES] = {2416, 2576, LINKED, RELEASE_GC, TUPLE_LINK, TUPLE_LENGTHS, FULL},
                    [LISTS] = {2656, 3296, ARRAY, RELEASE_GC, 0, 1, 0},
                    [DICTS] = {3320, 4600, ARRAY, RELEASE_GC, 0, 1, 0},
                    [DICT_KEYS] = {3960, 4604, ARRAY, RELEASE_OBJECT, 0, 1, 0},
                    [SLICES] = {2408, 0, SINGLE, RELEASE_GC, 0, 1, 0},
                    [CONTEXTS] = {5968, 5976, LINKED, RELEASE_GC, CONTEXT_LINK, 1, 0}}},
    {.minor = 13, .top_frame = 72, .frame_code = 0, .frame_previous = 8, .frame_owner = 70,
     .code_first_line = 68, .code_first_traceable = 184, .code_instructions = 200,
     .frame_locals = 72, .type_keys = 880, .managed_dict = -24, .values_items = 8,
     .string_form_bit = 2, .ascii_data = 40, .compact_data = 56, .type_bytes = 416, .floats = 10960,
     .free_lists = {[FLOATS] = {0, -8, LINKED, RELEASE_OBJECT, OBJECT_TYPE, 1, FULL},
                    [TUPLES] = {8, 168, LINKED, RELEASE_GC, TUPLE_LINK, TUPLE_LENGTHS, FULL},
                    [LISTS] = {248, 888, ARRAY, RELEASE_GC, 0, 1, -1},
                    [DICTS] = {896, 1536, ARRAY, RELEASE_GC, 0, 1, -1},
                    [DICT_KEYS] = {1544, 2184, ARRAY, RELEASE_MEMORY, 0, 1, -1},
                    [SLICES] = {2192, 0, SINGLE, RELEASE_GC, 0, 1, 0},
                    [CONTEXTS] = {2200, 2208, LINKED, RELEASE_GC, CONTEXT_LINK, 1, -1}}},
    {.minor = 14, WITH_GIL, .type_bytes = 416, .type_keys = 880, .floats = 11120, .uniform_list_count = 39},
    {.minor = 15, WITH_GIL, .type_bytes = 424, .type_keys = 888, .floats = 11096, .uniform_list_count = 41},
    {.minor = 14, FREE_THREADED, .type_bytes = 432, .type_keys = 896, .floats = 14832, .uniform_list_count = 39},
    {.minor = 15, FREE_THREADED, .type_bytes = 440, .type_keys = 904, .floats = 15000, .uniform_list_count = 41},
};

// Layouts change between alphas and betas.
const struct layout *layout_of(unsigned long version, bool is_free_threaded) {
    for (const struct layout *layout = LAYOUTS; layout < LAYOUTS + COUNT_OF(LAYOUTS); layout++)
        if (version >> 16 == (3u << 8 | layout->minor) && (version >> 4 & 15) >= RELEASE_CANDIDATE &&
            layout->is_free_threaded == is_free_threaded)
            return layout;
    return NULL;
}
