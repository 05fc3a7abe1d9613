# Appends to a bytearray without making Python objects.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE
from libc.string cimport memcpy


cdef extern from "Python.h":
    int PyByteArray_Resize(object text, Py_ssize_t length) except -1


cdef inline char *extend(bytearray text, Py_ssize_t length) except NULL:
    """Where the caller must write the new bytes."""
    cdef Py_ssize_t start = PyByteArray_GET_SIZE(text)
    PyByteArray_Resize(text, start + length)
    return PyByteArray_AS_STRING(text) + start


cdef inline int append(bytearray text, const char *part, Py_ssize_t length) except -1:
    memcpy(extend(text, length), part, length)
    return 0


cdef inline int append_bytes(bytearray text, bytes part) except -1:
    return append(text, part, len(part))


cdef inline int append_number(bytearray text, long long number, bint with_commas) except -1:
    cdef char digits[32]
    cdef int start = 32, count = 0
    cdef unsigned long long rest = -<unsigned long long>number if number < 0 else number
    while rest or not count:
        if with_commas and count and count % 3 == 0:
            start -= 1
            digits[start] = b","
        start -= 1
        digits[start] = <char>b"0" + rest % 10
        rest //= 10
        count += 1
    if number < 0:
        start -= 1
        digits[start] = b"-"
    return append(text, digits + start, 32 - start)
