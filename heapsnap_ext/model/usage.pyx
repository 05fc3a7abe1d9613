"""Bytes and blocks by stack, as three columns."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t

from heapsnap_ext.model.number_set cimport NumberSet, rank_in

import array

cdef array.array INDICES = array.array("I"), AMOUNTS = array.array("q")


cdef Usage sum_signed(list parts, Py_ssize_t added):
    """The first `added` parts, less the others."""
    cdef Usage part, total = Usage.__new__(Usage)
    for part in parts:
        if part is None:
            raise TypeError("only a Usage can be added")
    cdef NumberSet stacks = NumberSet([part.stacks for part in parts])
    total.stacks = stacks.members
    total.sizes = array.clone(AMOUNTS, len(total.stacks), True)
    total.counts = array.clone(AMOUNTS, len(total.stacks), True)
    cdef long long *sizes = total.sizes.data.as_longlongs
    cdef long long *counts = total.counts.data.as_longlongs
    cdef Py_ssize_t index, row
    cdef uint32_t rank
    cdef int64_t sign
    for index, part in enumerate(parts):
        sign = 1 if index < added else -1
        for row in range(len(part.stacks)):
            rank = rank_in(stacks.words, part.stacks.data.as_uints[row])
            sizes[rank] += sign * part.sizes.data.as_longlongs[row]
            counts[rank] += sign * part.counts.data.as_longlongs[row]
    return without_zeros(total)


cdef Usage without_zeros(Usage usage):
    """In place, so only for columns that nothing else has seen."""
    cdef uint32_t *stacks = usage.stacks.data.as_uints
    cdef long long *sizes = usage.sizes.data.as_longlongs
    cdef long long *counts = usage.counts.data.as_longlongs
    cdef Py_ssize_t row, kept = 0
    for row in range(len(usage.stacks)):
        stacks[kept], sizes[kept], counts[kept] = stacks[row], sizes[row], counts[row]
        kept += (sizes[row] | counts[row]) != 0
    if kept < len(usage.stacks):
        usage.stacks, usage.sizes, usage.counts = usage.stacks[:kept], usage.sizes[:kept], usage.counts[:kept]
    return usage


cdef int64_t column_total(array.array column) noexcept:
    cdef int64_t total = 0
    cdef Py_ssize_t row
    for row in range(len(column)):
        total += column.data.as_longlongs[row]
    return total


cdef class Usage:
    def __init__(self, array.array stacks=None, array.array sizes=None, array.array counts=None):
        self.stacks = array.copy(INDICES) if stacks is None else stacks
        self.sizes = array.copy(AMOUNTS) if sizes is None else sizes
        self.counts = array.copy(AMOUNTS) if counts is None else counts
        if self.stacks.typecode + self.sizes.typecode + self.counts.typecode != "Iqq":
            raise TypeError("the columns must have the type codes I, q and q")
        if not len(self.stacks) == len(self.sizes) == len(self.counts):
            raise ValueError("the columns differ in length")

    @staticmethod
    def from_rows(rows):
        return Usage.sum([Usage(*[array.array(code, column) for code, column in zip("Iqq", zip(*rows))])])

    @staticmethod
    def sum(parts, less=()):
        parts = list(parts)
        return sum_signed([*parts, *less], len(parts))

    def __add__(self, Usage other not None):
        return sum_signed([self, other], 2)

    def __sub__(self, Usage other not None):
        return sum_signed([self, other], 1)

    def __neg__(self):
        return sum_signed([self], 0)

    def __len__(self):
        return len(self.stacks)

    def __iter__(self):
        return zip(self.stacks, self.sizes, self.counts)

    def __eq__(self, other):
        return isinstance(other, Usage) and list(self) == list(other)

    @property
    def total_bytes(self):
        return column_total(self.sizes)

    @property
    def total_count(self):
        return column_total(self.counts)

    @property
    def stack_limit(self):
        cdef const uint32_t *stacks = self.stacks.data.as_uints
        cdef uint32_t highest = 0
        cdef Py_ssize_t row
        for row in range(len(self.stacks)):
            highest = max(highest, stacks[row])
        return <size_t>highest + 1 if len(self.stacks) else 0

    def regroup(self, const uint32_t[::1] groups):
        cdef size_t row, rows = len(self.stacks)
        if self.stack_limit > groups.shape[0]:
            raise ValueError("a stack has no group")
        cdef array.array stacks = array.clone(INDICES, rows, False)
        for row in range(rows):
            stacks.data.as_uints[row] = groups[self.stacks.data.as_uints[row]]
        return sum_signed([Usage(stacks, self.sizes, self.counts)], 1)
