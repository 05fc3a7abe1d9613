from libc.stdint cimport uint64_t

from heapsnap_ext.symbols.cursor cimport Cursor


# What a value's number means.
cdef enum Kind:
    ABSENT
    NUMBER
    ADDRESS
    ADDRESS_INDEX
    RANGES_INDEX
    STRING_POINTER
    STRING_OFFSET
    STRING_INDEX
    LINE_STRING_OFFSET
    SHARED_STRING_OFFSET  # in the file that dwz shares between modules
    UNIT_REFERENCE
    FILE_REFERENCE
    SHARED_REFERENCE

cdef struct Value:
    Kind kind
    uint64_t number

cdef enum:
    FORM_IMPLICIT_CONST = 0x21

cdef int read_value(Cursor *cursor, uint64_t form, int offset_bytes, Value *value) except -1
