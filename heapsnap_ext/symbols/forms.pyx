"""Reads one value in any of DWARF's forms (DWARF 5, section 7.5.6), for a 64-bit module."""

from libc.stdint cimport uint64_t, uintptr_t

from heapsnap_ext.symbols.cursor cimport Cursor, read_fixed, read_signed, read_string, read_unsigned, skip

# How a value is stored, where that is not a number of 0 to 8 bytes.
cdef enum:
    UNSIGNED = 9
    SIGNED
    OFFSET
    STRING
    SIXTEEN_BYTES

cdef struct Form:
    Kind kind
    int storage
    bint is_block  # the number is the size of the bytes that follow it

cdef enum:
    FORM_INDIRECT = 0x16
    GNU_FORMS = 0x1F00
    GNU_SLOTS = 0x40  # where GNU's forms begin in the table
    FORM_COUNT = 0x80

cdef Form forms[FORM_COUNT]


cdef void declare(Kind kind, dict storages, bint is_block=False):
    for form, storage in storages.items():
        forms[form if form < GNU_FORMS else form - GNU_FORMS + GNU_SLOTS] = Form(kind, storage, is_block)


declare(NUMBER, {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: SIXTEEN_BYTES, 0x0D: SIGNED, 0x0F: UNSIGNED})  # data
declare(NUMBER, {0x0C: 1, 0x19: 0, 0x17: OFFSET, 0x20: 8, 0x22: UNSIGNED, FORM_IMPLICIT_CONST: 0})  # flags and others
declare(NUMBER, {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: UNSIGNED, 0x18: UNSIGNED}, True)
declare(ADDRESS, {0x01: 8})
declare(ADDRESS_INDEX, {0x1B: UNSIGNED, 0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4, 0x1F01: UNSIGNED})
declare(RANGES_INDEX, {0x23: UNSIGNED})
declare(STRING_POINTER, {0x08: STRING})
declare(STRING_OFFSET, {0x0E: OFFSET})
declare(STRING_INDEX, {0x1A: UNSIGNED, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4, 0x1F02: UNSIGNED})
declare(LINE_STRING_OFFSET, {0x1F: OFFSET})
declare(SHARED_STRING_OFFSET, {0x1D: OFFSET, 0x1F21: OFFSET})
declare(UNIT_REFERENCE, {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x15: UNSIGNED})
declare(FILE_REFERENCE, {0x10: OFFSET})
declare(SHARED_REFERENCE, {0x1C: 4, 0x24: 8, 0x1F20: OFFSET})


cdef int read_value(Cursor *cursor, uint64_t form, int offset_bytes, Value *value) except -1:
    if form == FORM_INDIRECT:
        form = read_unsigned(cursor)
    if form >= GNU_FORMS:
        form -= GNU_FORMS - GNU_SLOTS
    if form >= FORM_COUNT or forms[form].kind == ABSENT:
        raise ValueError("a value has an unknown form")
    cdef int storage = forms[form].storage
    value.kind = forms[form].kind
    if storage == UNSIGNED:
        value.number = read_unsigned(cursor)
    elif storage == SIGNED:
        value.number = read_signed(cursor)
    elif storage == STRING:
        value.number = <uintptr_t>read_string(cursor)
    elif storage == SIXTEEN_BYTES:
        value.number = skip(cursor, 16)[0]
    else:
        value.number = read_fixed(cursor, offset_bytes if storage == OFFSET else storage)
    if forms[form].is_block:
        skip(cursor, value.number)
    return 0
