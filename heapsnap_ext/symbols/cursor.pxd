"""Reads DWARF's numbers and strings from a section, never past its end."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy


cdef extern from "Python.h":
    const bint PY_BIG_ENDIAN

cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end


cdef inline Cursor cursor_at(bytes section, uint64_t offset) except *:
    cdef const uint8_t *start = section
    cdef Cursor cursor = Cursor(start, start + len(section))
    skip(&cursor, offset)
    return cursor


cdef inline const uint8_t *skip(Cursor *cursor, uint64_t size_bytes) except NULL:
    """Returns what it has skipped."""
    if size_bytes > <uint64_t>(cursor.end - cursor.at):
        raise ValueError("the data ends too early")
    cursor.at += size_bytes
    return cursor.at - size_bytes


cdef inline uint64_t read_fixed(Cursor *cursor, size_t size_bytes) except? 255:
    """Of at most eight bytes."""
    cdef uint64_t number = 0
    memcpy(<char *>&number + (8 - size_bytes if PY_BIG_ENDIAN else 0), skip(cursor, size_bytes), size_bytes)
    return number


cdef inline uint64_t read_unsigned(Cursor *cursor) except? 255:
    cdef uint64_t number = 0, byte = 128, shift = 0
    while byte & 128:
        byte = skip(cursor, 1)[0]
        number |= (byte & 127) << (shift & 63)
        shift += 7
    return number


cdef inline int64_t read_signed(Cursor *cursor) except? 255:
    cdef const uint8_t *start = cursor.at
    cdef uint64_t number = read_unsigned(cursor), bit_count = 7 * (cursor.at - start)
    return number - (<uint64_t>1 << bit_count) if bit_count < 64 and (cursor.at - 1)[0] & 64 else number


cdef inline const char *read_string(Cursor *cursor) except NULL:
    cdef const uint8_t *zero = <const uint8_t *>memchr(cursor.at, 0, cursor.end - cursor.at)
    if not zero:
        raise ValueError("a string has no end")
    return <const char *>skip(cursor, zero + 1 - cursor.at)


cdef inline int enter(Cursor *cursor) except 0:
    """Reads the length of a unit or table, and ends the cursor there. Returns the size of its offsets."""
    cdef uint64_t size_bytes = read_fixed(cursor, 4)
    cdef int offset_bytes = 8 if size_bytes == 0xFFFFFFFFU else 4
    if offset_bytes == 8:
        size_bytes = read_fixed(cursor, 8)
    cursor.at = skip(cursor, size_bytes)
    cursor.end = cursor.at + size_bytes
    return offset_bytes
