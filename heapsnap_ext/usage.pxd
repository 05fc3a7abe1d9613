from cpython cimport array
from libc.stdint cimport int64_t, uint32_t


cdef class Usage:
    cdef readonly array.array stacks, sizes, counts


cdef class UsageAccumulator:
    cdef int64_t *pairs
    cdef size_t limit
    cdef void add(self, uint32_t stack, int64_t size_bytes, int64_t count) noexcept
    cdef Usage finish(self)
