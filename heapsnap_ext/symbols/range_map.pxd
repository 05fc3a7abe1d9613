from cpython cimport array
from libc.stdint cimport int64_t, uint64_t


cdef class RangeMap:
    cdef array.array ranges
    cdef size_t count
    cdef bint is_sorted
    cdef int add(self, uint64_t start, uint64_t end, int64_t value) except -1
    cdef void sort(self) noexcept
    cpdef int64_t find(self, uint64_t address) noexcept


cdef inline void *append(array.array words, size_t size_bytes) except NULL:
    """Room for one more struct at the end of an array of 64-bit words."""
    cdef size_t count = len(words)
    array.resize_smart(words, count + size_bytes // 8)
    return words.data.as_ulonglongs + count
