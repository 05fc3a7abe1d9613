"""Finds which of many ranges of code holds an address."""

from cpython cimport array
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort

import array

cdef struct Range:
    uint64_t start, end
    uint64_t reach  # the highest end up to here, once they are sorted
    int64_t value


cdef int by_start(const void *first, const void *second) noexcept nogil:
    cdef uint64_t a = (<const Range *>first).start, b = (<const Range *>second).start
    return (a > b) - (a < b)


cdef class RangeMap:
    def __cinit__(self):
        self.ranges = array.array("Q")

    cdef int add(self, uint64_t start, uint64_t end, int64_t value) except -1:
        # Linkers move the code that they discard to 0, 1 or the top of the address space.
        if 1 < start < end:
            (<Range *>append(self.ranges, sizeof(Range)))[0] = Range(start, end, end, value)
            self.count += 1
            self.is_sorted = False
        return 0

    cdef void sort(self) noexcept:
        cdef Range *ranges = <Range *>self.ranges.data.as_voidptr
        cdef size_t index
        cdef uint64_t reach = 0
        qsort(ranges, self.count, sizeof(Range), by_start)
        for index in range(self.count):
            reach = ranges[index].reach = max(reach, ranges[index].end)
        self.is_sorted = True

    cpdef int64_t find(self, uint64_t address) noexcept:
        if self.count and not self.is_sorted:
            self.sort()
        cdef const Range *ranges = <Range *>self.ranges.data.as_voidptr
        cdef size_t low = 0, high = self.count, middle
        cdef int64_t lowest = -1
        while low < high:
            middle = (low + high) // 2
            if ranges[middle].start <= address:
                low = middle + 1
            else:
                high = middle
        while low and ranges[low - 1].reach > address:
            low -= 1
            if address < ranges[low].end and (lowest < 0 or ranges[low].value < lowest):
                lowest = ranges[low].value
        return lowest
