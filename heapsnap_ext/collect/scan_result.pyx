"""Decodes the result of a scan for holders; core/holders/result.h has the layout."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from array import array
from collections import namedtuple
from enum import IntEnum

from heapsnap_ext.collect.state_file import DamagedStateError
from heapsnap_ext.model.usage import Usage


cdef extern from *:
    int __builtin_clzll(unsigned long long) noexcept


cdef extern from "holders/result.h":
    enum:
        HS_SCAN_AT_END, HS_SCAN_GROWN, HS_SCAN_ASKED
        HS_SCAN_FAILED, HS_SCAN_WHOLE, HS_SCAN_UNREADABLE, HS_SCAN_TOO_LARGE, HS_SCAN_NO_COPY, HS_SCAN_NO_MEMORY
        HS_SCAN_NO_PROC
        HS_STEP_MODULE, HS_STEP_FUNCTION, HS_STEP_LIBRARY, HS_STEP_INTERPRETER, HS_STEP_THREAD, HS_STEP_THREAD_DATA
        HS_STEP_OTHER_MEMORY, HS_STEP_OLDER_MEMORY, HS_STEP_GARBAGE, HS_STEP_UNREACHED, HS_STEP_VARIABLE
        HS_STEP_THREAD_LOCAL, HS_STEP_BLOCK, HS_STEP_ITEM, HS_STEP_GLOBAL, HS_STEP_ATTRIBUTE, HS_STEP_MEMBER
        HS_STEP_LOCAL, HS_STEP_CLOSURE
        HS_MOST_PATH_DEPTH

    const uint32_t HS_ROW_SMALL, HS_ROW_OLDER

    struct hs_scan:
        uint32_t reason, outcome, path_count, row_count, text_bytes
        int64_t clock_ns, heap_bytes

    struct hs_scan_path:
        uint32_t parent, step, name, type, shared_with, count
        uint64_t place, size_bytes, shared_bytes

    struct hs_scan_row:
        uint32_t path, type, stack, count
        uint64_t size_bytes


class Reason(IntEnum):
    AT_END, GROWN, ASKED = HS_SCAN_AT_END, HS_SCAN_GROWN, HS_SCAN_ASKED


class Outcome(IntEnum):
    FAILED, WHOLE, UNREADABLE, TOO_LARGE = HS_SCAN_FAILED, HS_SCAN_WHOLE, HS_SCAN_UNREADABLE, HS_SCAN_TOO_LARGE
    NO_COPY, NO_MEMORY, NO_PROC = HS_SCAN_NO_COPY, HS_SCAN_NO_MEMORY, HS_SCAN_NO_PROC


class Step(IntEnum):
    MODULE, FUNCTION, LIBRARY, INTERPRETER = HS_STEP_MODULE, HS_STEP_FUNCTION, HS_STEP_LIBRARY, HS_STEP_INTERPRETER
    THREAD, THREAD_DATA, OTHER_MEMORY = HS_STEP_THREAD, HS_STEP_THREAD_DATA, HS_STEP_OTHER_MEMORY
    OLDER_MEMORY, GARBAGE, UNREACHED = HS_STEP_OLDER_MEMORY, HS_STEP_GARBAGE, HS_STEP_UNREACHED
    VARIABLE, THREAD_LOCAL, BLOCK, ITEM = HS_STEP_VARIABLE, HS_STEP_THREAD_LOCAL, HS_STEP_BLOCK, HS_STEP_ITEM
    GLOBAL, ATTRIBUTE, MEMBER = HS_STEP_GLOBAL, HS_STEP_ATTRIBUTE, HS_STEP_MEMBER
    LOCAL, CLOSURE = HS_STEP_LOCAL, HS_STEP_CLOSURE


SMALL_STACKS, OLDER_STACK = HS_ROW_SMALL, HS_ROW_OLDER
Path = namedtuple("Path", "parent step place name type blocks size_bytes shared_bytes shared_with")
Row = namedtuple("Row", "path type stack blocks size_bytes")


cdef class Scan:
    cdef readonly uint32_t reason, outcome
    cdef readonly int64_t clock_ns, heap_bytes
    cdef hs_scan header
    cdef bytes data
    cdef size_t rows_start, text_start
    cdef dict texts

    def __init__(self, bytes data):
        if <size_t>len(data) < sizeof(hs_scan):
            raise DamagedStateError
        memcpy(&self.header, <const char *>data, sizeof(hs_scan))
        self.reason, self.outcome = self.header.reason, self.header.outcome
        self.clock_ns, self.heap_bytes = self.header.clock_ns, self.header.heap_bytes
        self.data, self.texts = data, {}
        self.rows_start = sizeof(hs_scan) + self.header.path_count * sizeof(hs_scan_path)
        self.text_start = self.rows_start + self.header.row_count * sizeof(hs_scan_row)
        if self.text_start + self.header.text_bytes != <size_t>len(data) or self.outcome > HS_SCAN_NO_PROC:
            raise DamagedStateError

    cdef str text(self, uint32_t offset):
        if offset not in self.texts:
            start = self.text_start + offset
            if (end := self.data.find(0, start)) < 0:
                raise DamagedStateError
            self.texts[offset] = self.data[start:end].decode(errors="replace")
        return self.texts[offset]

    def paths(self):
        cdef hs_scan_path path
        cdef uint32_t index
        paths, depths = [], [0]
        for index in range(self.header.path_count):
            memcpy(&path, <const char *>self.data + sizeof(hs_scan) + index * sizeof(path), sizeof(path))
            if path.parent >= len(depths) or path.shared_with >= self.header.path_count or path.step > HS_STEP_CLOSURE:
                raise DamagedStateError
            if index:
                depths.append(depths[path.parent] + 1)
            if depths[index] > HS_MOST_PATH_DEPTH or (path.parent == 0) != (path.step <= HS_STEP_UNREACHED):
                raise DamagedStateError
            amounts = path.count, path.size_bytes, path.shared_bytes, path.shared_with
            paths.append(Path(path.parent, path.step, path.place, self.text(path.name), self.text(path.type), *amounts))
        return paths

    cdef hs_scan_row row_at(self, uint32_t index) noexcept:
        cdef hs_scan_row row
        memcpy(&row, <const char *>self.data + self.rows_start + index * sizeof(row), sizeof(row))
        return row

    def least_of_largest(self, uint32_t count):
        cdef uint32_t counts[64]
        cdef uint32_t index, total = 0
        cdef int bits
        memset(counts, 0, sizeof(counts))
        for index in range(self.header.row_count):
            counts[63 - __builtin_clzll(self.row_at(index).size_bytes | 1)] += 1
        for bits in range(43, -1, -1):
            total += counts[bits]
            if total > count:
                return 2ULL << bits
        return 0

    def check_rows(self, size_t stack_count):
        cdef hs_scan_row row
        cdef uint32_t index
        for index in range(self.header.row_count):
            row = self.row_at(index)
            if row.path >= self.header.path_count or row.size_bytes >> 44 or stack_count <= row.stack != HS_ROW_SMALL:
                raise DamagedStateError

    def rows(self, uint64_t least_bytes):
        cdef hs_scan_row row
        cdef uint32_t index
        rows = []
        for index in range(self.header.row_count):
            row = self.row_at(index)
            if not is_minor(row, least_bytes):
                rows.append(Row(row.path, self.text(row.type), row.stack, row.count, row.size_bytes))
        return rows

    def minor_rows(self, uint64_t least_bytes, const unsigned[:] nodes, table, int depth, Py_ssize_t most):
        cdef const unsigned[:] parents = table.parents, frame_ids = table.frame_ids
        cdef hs_scan_row row
        cdef uint32_t index, stack
        cdef uint64_t key
        cdef list group
        groups = {}
        for index in range(self.header.row_count):
            row = self.row_at(index)
            if not is_minor(row, least_bytes):
                continue
            key, stack = <uint64_t>row.path << 32 | row.type, nodes[row.stack]
            for _ in range(depth):
                key, stack = (key ^ key >> 29) * 0xd6e8feb86659fd93ULL + frame_ids[stack] * (stack > 0), parents[stack]
            if (group := groups.get(key)) is None:
                if len(groups) == most:
                    return None
                group = groups[key] = [row.path, self.text(row.type), row.stack, 0, 0]
            group[3] += row.count
            group[4] += row.size_bytes
        return [Row(*sums) for sums in groups.values()]

    def minor_usage(self, uint64_t least_bytes, uint32_t path):
        cdef hs_scan_row row
        cdef uint32_t index
        stacks, sizes, counts = array("I"), array("q"), array("q")
        for index in range(self.header.row_count):
            row = self.row_at(index)
            if row.path == path and is_minor(row, least_bytes):
                stacks.append(row.stack)
                sizes.append(row.size_bytes)
                counts.append(row.count)
        return Usage(stacks, sizes, counts)


cdef bint is_minor(hs_scan_row row, uint64_t least_bytes) noexcept:
    return row.size_bytes < least_bytes and row.stack != HS_ROW_SMALL and row.stack != HS_ROW_OLDER
