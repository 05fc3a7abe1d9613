"""Bytes and blocks by stack, as three columns."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free, qsort

import array

cdef array.array INDICES = array.array("I"), AMOUNTS = array.array("q")
# Below one row in this many stacks, sorting the rows is cheaper than a slot for every stack.
cdef size_t SPARSE = 16


cdef class UsageAccumulator:
    """Sums rows whose stacks are all below a limit."""

    def __cinit__(self, size_t limit):
        self.limit = limit
        self.pairs = <int64_t *>calloc(limit + 1, 2 * sizeof(int64_t))
        if not self.pairs:
            raise MemoryError

    def __dealloc__(self):
        free(self.pairs)

    cdef void add(self, uint32_t stack, int64_t size_bytes, int64_t count) noexcept:
        self.pairs[2 * <size_t>stack] += size_bytes
        self.pairs[2 * <size_t>stack + 1] += count

    cdef Usage finish(self):
        cdef size_t stack, rows = 0
        cdef const int64_t *pairs = self.pairs
        for stack in range(self.limit):
            rows += (pairs[2 * stack] | pairs[2 * stack + 1]) != 0
        cdef Usage usage = blank_usage(rows)
        cdef uint32_t *stacks = usage.stacks.data.as_uints
        cdef long long *sizes = usage.sizes.data.as_longlongs
        cdef long long *counts = usage.counts.data.as_longlongs
        cdef size_t row = 0
        stack = 0
        while row < rows:  # a row of zeros is overwritten by the next, which spares a branch
            stacks[row], sizes[row], counts[row] = stack, pairs[2 * stack], pairs[2 * stack + 1]
            row += (pairs[2 * stack] | pairs[2 * stack + 1]) != 0
            stack += 1
        return usage


cdef struct Row:
    uint32_t stack
    int64_t size_bytes
    int64_t count


cdef int by_stack(const void *left, const void *right) noexcept nogil:
    cdef uint32_t first = (<Row *>left).stack, second = (<Row *>right).stack
    return (first > second) - (first < second)


cdef Usage blank_usage(Py_ssize_t rows):
    """Its rows are for the caller to fill."""
    cdef Usage usage = Usage.__new__(Usage)
    usage.stacks = array.clone(INDICES, rows, False)
    usage.sizes = array.clone(AMOUNTS, rows, False)
    usage.counts = array.clone(AMOUNTS, rows, False)
    return usage


cdef Usage sum_sparse(list parts, Py_ssize_t added, size_t row_count):
    cdef Row *rows = <Row *>calloc(row_count + 1, sizeof(Row))
    if not rows:
        raise MemoryError
    cdef Usage part
    cdef size_t row, filled = 0, kept = 0
    cdef Py_ssize_t index
    cdef int64_t sign
    for index, part in enumerate(parts):
        sign = 1 if index < added else -1
        for row in range(<size_t>len(part.stacks)):
            rows[filled].stack = part.stacks.data.as_uints[row]
            rows[filled].size_bytes = sign * part.sizes.data.as_longlongs[row]
            rows[filled].count = sign * part.counts.data.as_longlongs[row]
            filled += 1
    qsort(rows, row_count, sizeof(Row), by_stack)
    for row in range(row_count):
        if row + 1 < row_count and rows[row + 1].stack == rows[row].stack:
            rows[row + 1].size_bytes += rows[row].size_bytes
            rows[row + 1].count += rows[row].count
        elif rows[row].size_bytes | rows[row].count:
            rows[kept] = rows[row]
            kept += 1
    try:
        part = blank_usage(kept)
        for row in range(kept):
            part.stacks.data.as_uints[row] = rows[row].stack
            part.sizes.data.as_longlongs[row] = rows[row].size_bytes
            part.counts.data.as_longlongs[row] = rows[row].count
        return part
    finally:
        free(rows)


cdef Usage sum_signed(list parts, Py_ssize_t added):
    """The first `added` parts, less the others."""
    cdef Usage part
    cdef size_t row, rows = 0, limit = 0
    cdef Py_ssize_t index
    cdef int64_t sign
    for part in parts:
        if part is None:
            raise TypeError("only a Usage can be added")
        rows += len(part.stacks)
        limit = max(limit, <size_t>part.stack_limit)
    if rows * SPARSE < limit:
        return sum_sparse(parts, added, rows)
    cdef UsageAccumulator totals = UsageAccumulator(limit)
    for index, part in enumerate(parts):
        sign = 1 if index < added else -1
        for row in range(<size_t>len(part.stacks)):
            UsageAccumulator.add(
                totals,
                part.stacks.data.as_uints[row],
                sign * part.sizes.data.as_longlongs[row],
                sign * part.counts.data.as_longlongs[row],
            )
    return totals.finish()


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
