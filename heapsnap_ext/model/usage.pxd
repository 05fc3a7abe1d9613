from cpython cimport array


cdef class Usage:
    cdef readonly array.array stacks, sizes, counts


cdef Usage without_zeros(Usage usage)
