// See cfi.h. The formats are those of the Linux Standard Base ("Exception Frames") and of DWARF 5, section 6.4.
#include "stacks/cfi.h"

#include <string.h>

#include "base/arch/arch.h"

enum { WORD = sizeof(uintptr_t), REMEMBERED_ROWS = 8 };
enum { PE_UDATA4 = 0x03, PE_DATAREL_SDATA4 = 0x3b, PE_PCREL = 0x10, OP_DEREF = 0x06, OP_BREG0 = 0x70 };

enum instruction {
    NOP = 0x00, ADVANCE_LOC1 = 0x02, ADVANCE_LOC2, ADVANCE_LOC4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED,
    SAME_VALUE, REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SF, DEF_CFA_SF, DEF_CFA_OFFSET_SF, VAL_OFFSET, VAL_OFFSET_SF,
    VAL_EXPRESSION, NEGATE_RA_STATE = 0x2d, GNU_ARGS_SIZE,
    ADVANCE_LOC = 0x40, OFFSET = 0x80, RESTORE = 0xc0, // these hold an operand in their low six bits
};

struct saved {
    enum { UNCHANGED, AT_OFFSET, AT_FP, LOST, ELSEWHERE } where;
    int32_t offset;
};

struct row {
    enum { CFA_IN_REGISTER, CFA_STORED_AT_FP, CFA_ELSEWHERE } cfa;
    uint32_t cfa_register;
    int64_t cfa_offset;
    struct saved fp, return_address;
};

struct decoder {
    const uint8_t *next;
    uint64_t code_factor, return_register;
    int64_t data_factor;
    uintptr_t location;
    struct row row, initial;
};

static uint64_t read_fixed(const uint8_t **next, unsigned size_bytes) {
    union { uint8_t u8; uint16_t u16; uint32_t u32; uint64_t u64; } value;
    memcpy(&value, *next, size_bytes);
    *next += size_bytes;
    return size_bytes == 1 ? value.u8 : size_bytes == 2 ? value.u16 : size_bytes == 4 ? value.u32 : value.u64;
}

static uint64_t read_leb(const uint8_t **next, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*next)++;
        value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

static uint64_t read_unsigned(const uint8_t **next) { return read_leb(next, false); }
static int64_t read_signed(const uint8_t **next) { return read_leb(next, true); }

static uintptr_t read_encoded(const uint8_t **next, uint8_t encoding) {
    uintptr_t base = (encoding & 0x70) == PE_PCREL ? (uintptr_t)*next : 0;
    switch (encoding & 0x0f) {
    case 0x01: return base + read_unsigned(next);
    case 0x02: return base + read_fixed(next, 2);
    case 0x03: return base + read_fixed(next, 4);
    case 0x09: return base + read_signed(next);
    case 0x0a: return base + (int16_t)read_fixed(next, 2);
    case 0x0b: return base + (int32_t)read_fixed(next, 4);
    default: return base + read_fixed(next, WORD);
    }
}

static void set_saved(struct decoder *decoder, uint64_t number, struct saved saved) {
    if (number == DWARF_FP)
        decoder->row.fp = saved;
    else if (number == decoder->return_register)
        decoder->row.return_address = saved;
    else if (number == DWARF_SP && saved.where != UNCHANGED)
        decoder->row.cfa = CFA_ELSEWHERE;
}

static void set_offset(struct decoder *decoder, uint64_t number, int64_t factored) {
    set_saved(decoder, number, (struct saved){AT_OFFSET, factored * decoder->data_factor});
}

static void restore(struct decoder *decoder, uint64_t number) {
    if (number != DWARF_SP)
        set_saved(decoder, number, number == DWARF_FP ? decoder->initial.fp : decoder->initial.return_address);
}

// Skips an expression, and says whether it is "fp + offset", followed by a dereference if one is expected.
static bool read_fp_expression(struct decoder *decoder, bool dereferenced, int64_t *offset) {
    uint64_t size_bytes = read_unsigned(&decoder->next);
    const uint8_t *operation = decoder->next;
    decoder->next += size_bytes;
    if (size_bytes < 2 || *operation++ - OP_BREG0 != DWARF_FP)
        return false;
    *offset = read_signed(&operation);
    return operation + dereferenced == decoder->next && (!dereferenced || *operation == OP_DEREF);
}

static bool run_register_instruction(struct decoder *decoder, uint8_t instruction) {
    const uint8_t **next = &decoder->next;
    uint64_t number = read_unsigned(next);
    int64_t offset;
    struct saved saved = {ELSEWHERE, 0};
    switch (instruction) {
    case OFFSET_EXTENDED: set_offset(decoder, number, read_unsigned(next)); return true;
    case OFFSET_EXTENDED_SF: set_offset(decoder, number, read_signed(next)); return true;
    case RESTORE_EXTENDED: restore(decoder, number); return true;
    case UNDEFINED: saved.where = LOST; break;
    case SAME_VALUE: saved.where = UNCHANGED; break;
    case REGISTER: case VAL_OFFSET: case VAL_OFFSET_SF: read_unsigned(next); break;
    case VAL_EXPRESSION: read_fp_expression(decoder, false, &offset); break;
    case EXPRESSION:
        if (read_fp_expression(decoder, false, &offset) && offset == 0)
            saved.where = AT_FP;
        break;
    default: return false;
    }
    set_saved(decoder, number, saved);
    return true;
}

// Runs instructions until the row covers `address`. False if one is unknown.
static bool run(struct decoder *decoder, const uint8_t *end, uintptr_t address) {
    struct row remembered[REMEMBERED_ROWS], *row = &decoder->row;
    unsigned remembered_count = 0;
    const uint8_t **next = &decoder->next;
    while (*next < end && decoder->location <= address) {
        uint8_t instruction = *(*next)++, operand = instruction & 0x3f;
        switch (instruction & 0xc0 ? instruction & 0xc0 : instruction) {
        case NOP: case NEGATE_RA_STATE: break;
        case GNU_ARGS_SIZE: read_unsigned(next); break;
        case ADVANCE_LOC: decoder->location += operand * decoder->code_factor; break;
        case ADVANCE_LOC1: case ADVANCE_LOC2: case ADVANCE_LOC4:
            decoder->location += read_fixed(next, 1 << (instruction - ADVANCE_LOC1)) * decoder->code_factor;
            break;
        case OFFSET: set_offset(decoder, operand, read_unsigned(next)); break;
        case RESTORE: restore(decoder, operand); break;
        case REMEMBER_STATE:
            if (remembered_count == REMEMBERED_ROWS)
                return false;
            remembered[remembered_count++] = *row;
            break;
        case RESTORE_STATE:
            if (!remembered_count)
                return false;
            *row = remembered[--remembered_count];
            break;
        case DEF_CFA: case DEF_CFA_SF: case DEF_CFA_REGISTER:
            row->cfa = CFA_IN_REGISTER;
            row->cfa_register = read_unsigned(next);
            if (instruction != DEF_CFA_REGISTER)
                row->cfa_offset =
                    instruction == DEF_CFA ? (int64_t)read_unsigned(next) : read_signed(next) * decoder->data_factor;
            break;
        case DEF_CFA_OFFSET: row->cfa_offset = read_unsigned(next); break;
        case DEF_CFA_OFFSET_SF: row->cfa_offset = read_signed(next) * decoder->data_factor; break;
        case DEF_CFA_EXPRESSION:
            row->cfa = read_fp_expression(decoder, true, &row->cfa_offset) ? CFA_STORED_AT_FP : CFA_ELSEWHERE;
            break;
        default:
            if (!run_register_instruction(decoder, instruction))
                return false;
        }
    }
    return true;
}

// Runs a common information entry. False for a signal frame or an unknown augmentation.
static bool run_cie(struct decoder *decoder, const uint8_t *cie, uint8_t *address_encoding, bool *is_augmented) {
    const uint8_t **next = &decoder->next;
    *next = cie;
    const uint8_t *end = cie + 4 + read_fixed(next, 4);
    *next += 4;
    uint8_t version = *(*next)++;
    const char *augmentation = (const char *)*next;
    *next += strlen(augmentation) + 1;
    decoder->code_factor = read_unsigned(next);
    decoder->data_factor = read_signed(next);
    decoder->return_register = version == 1 ? *(*next)++ : read_unsigned(next);
    *is_augmented = *augmentation == 'z';
    for (; *augmentation; augmentation++) {
        switch (*augmentation) {
        case 'z': read_unsigned(next); break;
        case 'R': *address_encoding = *(*next)++; break;
        case 'L': ++*next; break;
        case 'P':
            ++*next;
            read_encoded(next, (*next)[-1]);
            break;
        case 'B': break;
        default: return false;
        }
    }
    bool is_known = version <= 3 && run(decoder, end, UINTPTR_MAX);
    decoder->initial = decoder->row;
    return is_known;
}

static union rule rule_of_row(const struct row *row) {
    const union rule complex = {.kind = RULE_COMPLEX};
    if (row->return_address.where == LOST)
        return (union rule){.kind = RULE_OUTERMOST};
    union rule rule = {0};
    int64_t frame_bytes = row->cfa_offset, return_bytes = -row->return_address.offset;
    int64_t fp_bytes = row->fp.where == AT_OFFSET ? row->return_address.offset - row->fp.offset : 0;
    if (row->cfa == CFA_STORED_AT_FP && row->fp.where == AT_FP) {
        rule.kind = RULE_REALIGNED;
        frame_bytes = -frame_bytes;
    } else if (row->cfa == CFA_IN_REGISTER && (row->fp.where == UNCHANGED || row->fp.where == AT_OFFSET)) {
        rule.kind = row->cfa_register == DWARF_SP ? RULE_FROM_SP : row->cfa_register == DWARF_FP ? RULE_FROM_FP : 0;
    }
    rule.frame_words = frame_bytes / WORD;
    rule.return_words = return_bytes / WORD;
    rule.fp_words = fp_bytes / WORD;
    bool fits = (int64_t)rule.frame_words * WORD == frame_bytes && (int64_t)rule.return_words * WORD == return_bytes &&
                (int64_t)rule.fp_words * WORD == fp_bytes;
    return rule.kind && fits && row->return_address.where == AT_OFFSET ? rule : complex;
}

// The last entry of the sorted table that starts at or before `address`.
static const uint8_t *find_fde(const uint8_t *header, const uint8_t *table, size_t count, uintptr_t address) {
    const struct { int32_t start, fde; } *entries = (const void *)table;
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if ((uintptr_t)header + entries[middle].start <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? header + entries[low - 1].fde : NULL;
}

// A function's CFI, ready to be run.
struct function {
    struct decoder decoder;
    const uint8_t *end;
    enum { FUNCTION_FOUND, FUNCTION_MISSING, FUNCTION_COMPLEX } outcome;
};

static void find_function(struct function *function, const uint8_t *header, uintptr_t address) {
    *function = (struct function){.outcome = FUNCTION_COMPLEX};
    if (header[0] != 1 || header[2] != PE_UDATA4 || header[3] != PE_DATAREL_SDATA4)
        return;
    const uint8_t *next = header + 4;
    read_encoded(&next, header[1]);
    size_t count = read_fixed(&next, 4);
    if (!(next = find_fde(header, next, count, address))) {
        function->outcome = FUNCTION_MISSING;
        return;
    }
    uint64_t size_bytes = read_fixed(&next, 4);
    const uint8_t *body = next;
    struct decoder *decoder = &function->decoder;
    uint8_t encoding = 0;
    bool is_augmented;
    if (size_bytes == UINT32_MAX || !run_cie(decoder, body - read_fixed(&next, 4), &encoding, &is_augmented))
        return;
    decoder->location = read_encoded(&next, encoding);
    bool is_within = address - decoder->location < read_encoded(&next, encoding & 0x0f);
    uint64_t augmentation_bytes = is_augmented ? read_unsigned(&next) : 0;
    decoder->next = next + augmentation_bytes;
    function->end = body + size_bytes;
    function->outcome = is_within ? FUNCTION_FOUND : FUNCTION_MISSING;
}

union rule cfi_rule(const uint8_t *header, uintptr_t address) {
    const union rule guessed = {.kind = RULE_GUESSED, .frame_words = 2, .return_words = 1, .fp_words = 1};
    if (!header)
        return guessed;
    struct function function;
    find_function(&function, header, address);
    if (function.outcome == FUNCTION_MISSING) {
        // A coroutine's first frame returns to the start of a function, which has made no call.
        find_function(&function, header, address + 1);
        return function.outcome == FUNCTION_FOUND ? (union rule){.kind = RULE_OUTERMOST} : guessed;
    }
    if (!ARCH_HAS_UNWINDER || function.outcome == FUNCTION_COMPLEX || !run(&function.decoder, function.end, address))
        return (union rule){.kind = RULE_COMPLEX};
    return rule_of_row(&function.decoder.row);
}
