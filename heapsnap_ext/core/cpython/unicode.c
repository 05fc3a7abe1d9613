// See unicode.h.
#include "cpython/unicode.h"

#include "cpython/interpreter.h"

size_t encode_string(const void *string, size_t most_characters, uint8_t *text) {
    const struct layout *layout = &python.layout;
    uint32_t form = OBJECT_FIELD(uint32_t, string, STRING_STATE) >> layout->string_form_bit;
    uint32_t width = form & STRING_WIDTH;
    bool is_compact = form & STRING_IS_COMPACT, is_ascii = form & STRING_IS_ASCII;
    const char *data = (const char *)string + (is_compact && is_ascii ? layout->ascii_data : layout->compact_data);
    if (!is_compact)
        data = *(const char **)data;
    size_t length = OBJECT_FIELD(size_t, string, STRING_LENGTH), size_bytes = 0;
    for (size_t index = 0; data && index < length && index < most_characters; index++) {
        uint32_t point = width == 1   ? ((uint8_t *)data)[index]
                         : width == 2 ? ((uint16_t *)data)[index]
                                      : ((uint32_t *)data)[index];
        int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        for (int byte = 0; text && byte <= more; byte++) {
            uint32_t bits = point >> 6 * (more - byte);
            text[size_bytes + byte] = byte ? 0x80 | (bits & 0x3f) : more ? 0xff80 >> more | bits : bits;
        }
        size_bytes += 1 + more;
    }
    return size_bytes;
}
