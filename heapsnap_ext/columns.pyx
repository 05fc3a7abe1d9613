"""Turns columns of rising indices into small steps, which compress far better, and back."""

from libc.stdint cimport uint32_t


def to_steps(uint32_t[::1] column):
    cdef Py_ssize_t row
    cdef uint32_t previous = 0, value
    for row in range(column.shape[0]):
        value = column[row]
        column[row] = value - previous
        previous = value


def from_steps(uint32_t[::1] column):
    cdef Py_ssize_t row
    cdef uint32_t value = 0
    for row in range(column.shape[0]):
        value += column[row]
        column[row] = value
