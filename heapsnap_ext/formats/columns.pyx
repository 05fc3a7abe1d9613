"""Moves a .hs file's columns to and from the arrays and frames of a profile, with few copies."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import array


cdef enum:
    FRAME_WIDTH = 6


def to_steps(uint32_t[::1] column, uint32_t previous):
    cdef Py_ssize_t row
    cdef uint32_t value
    for row in range(column.shape[0]):
        value = column[row]
        column[row] = value - previous
        previous = value
    return previous


def from_steps(list parts):
    cdef array.array part
    cdef Py_ssize_t row
    cdef uint32_t value = 0
    for part in parts:
        if part.ob_descr.itemsize != sizeof(uint32_t):
            raise TypeError("steps are 32 bits wide")
        for row in range(len(part)):
            value += part.data.as_uints[row]
            part.data.as_uints[row] = value


def fill_parts(chunks, array.array template not None, lengths):
    cdef list parts = []
    cdef array.array part
    cdef bytes chunk = b""
    cdef Py_ssize_t length, filled, size_bytes, step, taken = 0
    for length in lengths:
        part = array.clone(template, length, False)
        filled, size_bytes = 0, length * template.ob_descr.itemsize
        while filled < size_bytes:
            if taken == len(chunk):
                chunk, taken = next(chunks, b""), 0
                if not chunk:
                    raise EOFError("the column is too short")
            step = min(size_bytes - filled, len(chunk) - taken)
            memcpy(part.data.as_chars + filled, <const char *>chunk + taken, step)
            filled += step
            taken += step
        parts.append(part)
    return parts


def pack_frames(list frames):
    cdef dict texts = {}
    cdef array.array column = array.clone(array.array("q"), FRAME_WIDTH * len(frames), False)
    cdef long long *row = column.data.as_longlongs
    for frame in frames:
        function, file, line, module, address, kind = frame
        row[0] = texts.setdefault(function, len(texts))
        row[1] = texts.setdefault(file, len(texts))
        row[2] = line
        row[3] = texts.setdefault(module, len(texts))
        row[4] = <int64_t><uint64_t>address
        row[5] = kind
        row += FRAME_WIDTH
    return list(texts), column
