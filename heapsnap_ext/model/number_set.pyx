"""Sorts and numbers the distinct values of some columns, with one bit for each possible value."""

from libc.stdlib cimport calloc, free

import array


cdef class NumberSet:
    def __cinit__(self, list columns):
        cdef array.array column
        cdef uint32_t value, highest = 0, count = 0
        cdef Py_ssize_t row, index
        cdef uint64_t bits
        for column in columns:
            for row in range(len(column)):
                highest = max(highest, column.data.as_uints[row])
        self.words = <Word *>calloc(highest // 64 + 1, sizeof(Word))
        if not self.words:
            raise MemoryError
        for column in columns:
            for row in range(len(column)):
                value = column.data.as_uints[row]
                self.words[value // 64].bits |= <uint64_t>1 << value % 64
        for index in range(highest // 64 + 1):
            self.words[index].before = count
            count += count_bits(self.words[index].bits)
        self.members = array.clone(array.array("I"), count, False)
        for index in range(highest // 64 + 1):
            bits, row = self.words[index].bits, self.words[index].before
            while bits:
                self.members.data.as_uints[row] = 64 * index + lowest_bit(bits)
                bits &= bits - 1
                row += 1

    def __dealloc__(self):
        free(self.words)
