"""Reads the trees of a massif.out file, and turns them into stacks."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memchr

from heapsnap_ext.model.call_tree cimport CallTreeBuilder

import array

from heapsnap_ext.model.usage import Usage

cdef int64_t MAX_NUMBER = 1 << 62


class TreeError(ValueError):
    pass


cdef struct OpenNode:
    Py_ssize_t index
    Py_ssize_t offset  # of its line
    int64_t unseen_children
    int64_t unseen_bytes


cdef inline bint is_digit(char character) noexcept:
    return b"0" <= character <= b"9"


cdef inline bint is_blank(char character) noexcept:
    return character == b" " or character == b"\t"


cdef int64_t read_number(const char **cursor) noexcept:
    """-1 unless a number of a sane size stands there."""
    cdef int64_t number = 0
    if not is_digit(cursor[0][0]):
        return -1
    while is_digit(cursor[0][0]):
        if number > MAX_NUMBER // 10:
            return -1
        number = 10 * number + (cursor[0][0] - <char>b"0")
        cursor[0] += 1
    return number


cdef class TreeParser:
    cdef bytes data
    cdef bint trust_counts
    cdef bytearray open_nodes
    cdef Py_ssize_t max_depth
    cdef dict label_ids
    cdef readonly dict labels

    def __init__(self, bytes data not None, bint trust_counts, Py_ssize_t max_depth):
        if not data.endswith(b"\n"):
            raise ValueError("the last line has no end")
        self.data, self.trust_counts, self.max_depth = data, trust_counts, max_depth
        self.open_nodes = bytearray((max_depth + 1) * sizeof(OpenNode))
        self.label_ids, self.labels = {}, {}

    def parse(self, size_t offset):
        cdef array.array child_counts = array.array("I"), sizes = array.array("q"), label_ids = array.array("q")
        cdef OpenNode *path = <OpenNode *><char *>self.open_nodes
        cdef const char *start = self.data
        cdef const char *cursor
        cdef const char *line_end
        cdef size_t length = len(self.data)
        cdef Py_ssize_t depth, top = -1, count = 0
        cdef int64_t children, size_bytes
        while offset < length:
            cursor = start + offset
            line_end = <const char *>memchr(cursor, 10, length - offset)
            while is_blank(cursor[0]):
                cursor += 1
            if cursor == line_end or cursor[0] == b"#":
                offset = line_end + 1 - start
                continue
            depth = cursor - start - offset
            if not depth and (top >= 0 or cursor[0] != b"n"):
                break
            children = size_bytes = -1
            if cursor[0] == b"n":
                cursor += 1
                children = read_number(&cursor)
            if children >= 0 and cursor[0] == b":":
                cursor += 1
                while is_blank(cursor[0]):
                    cursor += 1
                size_bytes = read_number(&cursor)
            if size_bytes < 0 or not (is_blank(cursor[0]) or cursor == line_end):
                raise TreeError(offset, "expected a tree node, as in `n2: 1024 0x4005F4: grow (buffer.c:12)`")
            if depth > top + 1:
                raise TreeError(offset, "a tree node is indented by more than one space for each level")
            if depth > self.max_depth:
                raise TreeError(offset, f"the tree is deeper than the {self.max_depth:,} levels that heapsnap reads")
            self.check_whole(path, depth, top)
            if depth:
                child_counts.data.as_uints[path[depth - 1].index] += 1
                path[depth - 1].unseen_children -= 1
                path[depth - 1].unseen_bytes = max(path[depth - 1].unseen_bytes - size_bytes, -1)
                if self.trust_counts and path[depth - 1].unseen_children < 0:
                    raise TreeError(offset, "the parent of this tree node has no more children")
                if self.trust_counts and path[depth - 1].unseen_bytes < 0:
                    raise TreeError(offset, "this tree node and its siblings hold more bytes than their parent")
            top = depth
            path[top] = OpenNode(count, offset, children, size_bytes)
            array.resize_smart(child_counts, count + 1)
            array.resize_smart(sizes, count + 1)
            array.resize_smart(label_ids, count + 1)
            child_counts.data.as_uints[count] = 0
            sizes.data.as_longlongs[count] = size_bytes
            label_ids.data.as_longlongs[count] = self.label_id(cursor[: line_end - cursor])
            count += 1
            offset = line_end + 1 - start
        try:
            if top < 0:
                raise TreeError(offset, "expected the root of a tree, as in `n2: 1024 (heap allocation functions)`")
            self.check_whole(path, 0, top)
        except TreeError:
            if offset >= length:
                raise EOFError from None
            raise
        return offset, child_counts, sizes, label_ids

    cdef int check_whole(self, const OpenNode *path, Py_ssize_t first, Py_ssize_t last) except -1:
        cdef Py_ssize_t depth
        for depth in range(last, first - 1, -1):
            if self.trust_counts and path[depth].unseen_children:
                raise TreeError(path[depth].offset, "this tree node has fewer children than it says")
        return 0

    cdef label_id(self, bytes label):
        index = self.label_ids.get(label)
        if index is None:
            index = self.label_ids[label] = len(self.labels)
            self.labels[index] = label
        return index


cdef class StackFinder:
    cdef CallTreeBuilder stacks
    cdef const uint32_t[::1] frame_ids
    # The paths from a root that all trees so far had, and the stack of each, or 0. Reversing one is the slow step.
    cdef CallTreeBuilder paths
    cdef array.array path_stacks

    def __init__(self, CallTreeBuilder stacks not None, const uint32_t[::1] frame_ids):
        self.stacks, self.frame_ids = stacks, frame_ids
        self.paths, self.path_stacks = CallTreeBuilder(), array.array("I", [0])

    def usage(self, const uint32_t[::1] child_counts, const int64_t[::1] sizes, const int64_t[::1] label_ids):
        cdef Py_ssize_t node, parent = -1, count = sizes.shape[0]
        if not child_counts.shape[0] == label_ids.shape[0] == count:
            raise ValueError("the columns differ in length")
        zeros = array.array("q", [0]) * count
        own_sizes, own_stacks = zeros[:], array.array("I", [0]) * count
        cdef int64_t[::1] own = own_sizes, parents = zeros[:], unvisited = zeros[:], paths = zeros[:]
        cdef uint32_t[::1] stacks = own_stacks
        for node in range(count):
            if not 0 <= label_ids[node] < self.frame_ids.shape[0]:
                raise ValueError("a label has no frame")
            own[node], parents[node], unvisited[node] = sizes[node], parent, child_counts[node]
            if parent >= 0:
                paths[node] = self.paths.child(paths[parent], self.frame_ids[label_ids[node]])
                own[parent] = max(own[parent] - sizes[node], 0)
                unvisited[parent] -= 1
            parent = node
            while parent >= 0 and not unvisited[parent]:
                parent = parents[parent]
        self.path_stacks.extend(array.array("I", [0]) * (len(self.paths.parents) - len(self.path_stacks)))
        for node in range(count):
            if own[node]:
                stacks[node] = self.stack_of(paths[node])
        return Usage.sum([Usage(own_stacks, own_sizes, zeros)])

    cdef uint32_t stack_of(self, uint32_t path) except? 0:
        cdef uint32_t rest = path, stack = self.path_stacks.data.as_uints[path]
        if not stack:
            while rest:
                stack = self.stacks.child(stack, self.paths.frame_ids.data.as_uints[rest])
                rest = self.paths.parents.data.as_uints[rest]
            self.path_stacks.data.as_uints[path] = stack
        return stack
