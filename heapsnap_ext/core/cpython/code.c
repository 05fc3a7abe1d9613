// See code.h. Names and lines are copied on first sight, since the process may be killed at any time.
#include "cpython/code.h"

#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "cpython/interpreter.h"
#include "cpython/unicode.h"
#include "state/definitions.h"
#include "state/session.h"

enum { MOST_CHARACTERS = 4096 };
#define IS_FRAME (1u << 31)

struct known_code {
    uint32_t owner, unit_count;
    uint32_t units[]; // each is a line, until it is needed and becomes `IS_FRAME | frame`
};

uint32_t code_generation;
static PER_SESSION struct table codes; // written under the definitions' lock
static struct known_code import_machinery;
static void (*original_destructor)(void *code);

static int32_t read_signed_varint(const uint8_t *next, const uint8_t *end) {
    uint32_t value = 0;
    for (unsigned shift = 0; next < end && shift < 32; shift += 6) {
        value |= (uint32_t)(*next & 63) << shift;
        if (!(*next++ & 64))
            break;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

// The format is in CPython's InternalDocs/code_objects.md. An instruction without a line gets the one before it.
static void decode_lines(const void *code, struct known_code *known) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    const void *table = OBJECT_FIELD(void *, code, CODE_LINETABLE);
    const uint8_t *next = &OBJECT_FIELD(uint8_t, table, BYTES_DATA);
    const uint8_t *end = next + OBJECT_FIELD(size_t, table, OBJECT_SIZE);
    uint32_t line = FIELD(int32_t, code, python.layout.code_first_line), unit = 0;
    for (; next < end; next++) {
        if (!(*next & 0x80))
            continue;
        int form = *next >> 3 & 15;
        if (form >= ONE_LINE && form != NO_LOCATION)
            line += form < NO_COLUMNS ? form - ONE_LINE : read_signed_varint(next + 1, end);
        for (int left = (*next & 7) + 1; left-- && unit < known->unit_count;)
            known->units[unit++] = line & ~IS_FRAME;
    }
    while (unit < known->unit_count)
        known->units[unit++] = line & ~IS_FRAME;
}

static size_t known_bytes(size_t unit_count) { return sizeof(struct known_code) + unit_count * sizeof(uint32_t); }

bool is_import_machinery(const void *file, size_t size_bytes) {
    static const char IMPORTLIB[] = "<frozen importlib._bootstrap";
    return size_bytes >= strlen(IMPORTLIB) && !memcmp(file, IMPORTLIB, strlen(IMPORTLIB));
}

static struct known_code *describe(const void *code) {
    const void *name = OBJECT_FIELD(void *, code, CODE_QUALNAME), *file = OBJECT_FIELD(void *, code, CODE_FILENAME);
    uint32_t name_bytes = encode_string(name, MOST_CHARACTERS, NULL);
    uint32_t file_bytes = encode_string(file, MOST_CHARACTERS, NULL);
    uint32_t *record = definition_begin(HS_DEFINE_FUNCTION, sizeof *record + name_bytes + file_bytes);
    if (!record)
        return NULL;
    uint8_t *text = (uint8_t *)(record + 1);
    *record = encode_string(name, MOST_CHARACTERS, text);
    encode_string(file, MOST_CHARACTERS, text + name_bytes);
    if (is_import_machinery(text + name_bytes, file_bytes))
        return &import_machinery;
    size_t unit_count = OBJECT_FIELD(size_t, code, OBJECT_SIZE);
    struct known_code *known = memory_take(known_bytes(unit_count));
    if (known) {
        known->owner = definition_commit_owner();
        known->unit_count = unit_count;
        decode_lines(code, known);
    }
    return known;
}

__attribute__((noinline)) static uint32_t learn_instruction(const void *code, size_t index) {
    if (!lock_take(&definitions_lock))
        return HS_FRAME_UNKNOWN;
    struct known_code *known = (struct known_code *)table_find(&codes, (uintptr_t)code);
    if (!known && (known = describe(code)) && !table_set(&codes, (uintptr_t)code, (uintptr_t)known))
        known = NULL;
    uint32_t frame = known == &import_machinery ? HS_FRAME_IMPORT : HS_FRAME_UNKNOWN;
    if (known && index < known->unit_count) {
        uint32_t unit = known->units[index];
        frame = unit & IS_FRAME ? unit & ~IS_FRAME : define_frame(known->owner, unit);
        STORE(known->units[index], IS_FRAME | frame);
    }
    lock_release(&definitions_lock);
    return frame;
}

uint32_t frame_of_instruction(const void *code, size_t index) {
    const struct known_code *known = (struct known_code *)table_find(&codes, (uintptr_t)code);
    uint32_t unit = known && index < known->unit_count ? LOAD(known->units[index]) : 0;
    if (LIKELY(unit & IS_FRAME))
        return unit & ~IS_FRAME;
    return known == &import_machinery ? HS_FRAME_IMPORT : learn_instruction(code, index);
}

static void forget(const void *code) {
    struct known_code *known = (struct known_code *)table_find(&codes, (uintptr_t)code);
    if (!known || !lock_take(&definitions_lock))
        return;
    table_set(&codes, (uintptr_t)code, 0);
    PUBLISH(code_generation, code_generation + 1);
    lock_release(&definitions_lock);
    if (known != &import_machinery)
        memory_give_back(known, known_bytes(known->unit_count));
}

static void destroy_code(void *code) {
    // A host may mark a thread busy to hide its own work, and the code object dies all the same.
    uint32_t was_busy = this_thread.busy;
    this_thread.busy = 0;
    if (LOAD(process_page.session_id) != SESSION_UNSTARTED && enter_core())
        forget(code);
    PUBLISH(this_thread.busy, was_busy);
    original_destructor(code);
}

void watch_code_objects(void) {
    if (original_destructor)
        return;
    original_destructor = OBJECT_FIELD(void *, python.code_type, TYPE_DEALLOC);
    OBJECT_FIELD(void *, python.code_type, TYPE_DEALLOC) = destroy_code;
}
