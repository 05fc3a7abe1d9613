"""Turns stacks inside out: a tree from the places that allocate up to their callers, grown only where it is read."""

from cpython cimport array
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from heapsnap_ext.model.usage cimport Usage

import array

from heapsnap_ext.model.call_tree import check_tree


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address)

cdef enum:
    PREFETCH_DISTANCE = 16

cdef struct Cursor:
    uint32_t stack  # what is left of the row's stack above the node that holds the cursor
    uint32_t row
    int64_t size_bytes

cdef struct Node:
    int64_t size_bytes
    uint32_t frame_id
    uint32_t start  # its cursors
    uint32_t length
    uint32_t first_child  # 0 until it has been expanded
    uint32_t child_count
    uint32_t level


cdef int largest_first(const void *left, const void *right) noexcept nogil:
    cdef const Node *first = <const Node *>left
    cdef const Node *second = <const Node *>right
    if first.size_bytes != second.size_bytes:
        return -1 if first.size_bytes > second.size_bytes else 1
    return -1 if first.frame_id < second.frame_id else 1


cdef class CallerTree:
    cdef const uint32_t[::1] parents, frame_ids, stand_ins
    cdef Usage usage
    cdef Cursor *cursors
    cdef Cursor *spare_cursors
    cdef uint32_t *destinations  # each cursor's child, or 0 if its stack ends, during an expansion
    cdef uint32_t *child_by_frame  # all 0 between expansions
    cdef Node *nodes
    cdef size_t node_count, capacity

    def __cinit__(self, parents, frame_ids, stand_ins, Usage usage not None):
        check_tree(parents, frame_ids, len(stand_ins))
        if usage.stack_limit > len(parents) or max(stand_ins, default=-1) >= len(stand_ins):
            raise ValueError("a stack or frame is not in the table")
        self.parents, self.frame_ids, self.stand_ins, self.usage = parents, frame_ids, stand_ins, usage
        cdef uint32_t row, rows = len(usage)
        self.cursors = <Cursor *>PyMem_Calloc(rows, sizeof(Cursor))
        self.spare_cursors = <Cursor *>PyMem_Calloc(rows, sizeof(Cursor))
        self.destinations = <uint32_t *>PyMem_Calloc(rows, sizeof(uint32_t))
        self.child_by_frame = <uint32_t *>PyMem_Calloc(len(stand_ins), sizeof(uint32_t))
        if not (self.cursors and self.spare_cursors and self.destinations and self.child_by_frame):
            raise MemoryError
        for row in range(rows):
            self.cursors[row] = Cursor(usage.stacks.data.as_uints[row], row, usage.sizes.data.as_longlongs[row])
        self.append(0)
        self.nodes[0] = Node(usage.total_bytes, 0, 0, rows, 0, 0, 0)

    def __dealloc__(self):
        PyMem_Free(self.cursors)
        PyMem_Free(self.spare_cursors)
        PyMem_Free(self.destinations)
        PyMem_Free(self.child_by_frame)
        PyMem_Free(self.nodes)

    cdef int append(self, uint32_t frame_id) except -1:
        cdef Node *grown
        if self.node_count == self.capacity:
            grown = <Node *>PyMem_Realloc(self.nodes, (2 * self.capacity + 64) * sizeof(Node))
            if not grown:
                raise MemoryError
            self.nodes, self.capacity = grown, 2 * self.capacity + 64
        self.nodes[self.node_count] = Node(0, frame_id, 0, 0, 0, 0, 0)
        self.node_count += 1
        return 0

    cdef int expand(self, uint32_t index) except -1:
        """Moves the node's cursors on by a frame, and makes a child for each frame that they pass."""
        if self.nodes[index].first_child:
            return 0
        cdef uint32_t at, stack, frame_id, child, first = self.node_count
        cdef uint32_t start = self.nodes[index].start, stop = start + self.nodes[index].length
        cdef const uint32_t *parents = &self.parents[0]
        cdef const uint32_t *frame_ids = &self.frame_ids[0]
        cdef Cursor *cursors = self.cursors
        for at in range(start, stop):
            if at + PREFETCH_DISTANCE < stop:
                prefetch(parents + cursors[at + PREFETCH_DISTANCE].stack)
                prefetch(frame_ids + cursors[at + PREFETCH_DISTANCE].stack)
            stack, child = cursors[at].stack, 0
            if stack:
                frame_id = self.stand_ins[frame_ids[stack]]
                if not self.child_by_frame[frame_id]:
                    self.append(frame_id)
                    self.child_by_frame[frame_id] = self.node_count - 1
                child = self.child_by_frame[frame_id]
                self.nodes[child].size_bytes += cursors[at].size_bytes
                self.nodes[child].length += 1
                cursors[at].stack = parents[stack]
            self.destinations[at] = child
        self.deal(start, stop, first)
        for child in range(first, self.node_count):
            self.child_by_frame[self.nodes[child].frame_id] = 0
            self.nodes[child].level = self.nodes[index].level + 1
        qsort(self.nodes + first, self.node_count - first, sizeof(Node), largest_first)
        self.nodes[index].first_child, self.nodes[index].child_count = first, self.node_count - first
        return 0

    cdef void deal(self, uint32_t start, uint32_t stop, uint32_t first) noexcept:
        """A counting sort by destination. The cursors whose stacks have ended come last."""
        cdef uint32_t at, child, ended = start
        for child in range(first, self.node_count):
            self.nodes[child].start = ended
            ended += self.nodes[child].length
        if self.node_count == first + 1 and ended == stop:
            return
        cdef uint32_t *place
        for at in range(start, stop):
            place = &self.nodes[self.destinations[at]].start if self.destinations[at] else &ended
            self.spare_cursors[place[0]] = self.cursors[at]
            place[0] += 1
        for child in range(first, self.node_count):
            self.nodes[child].start -= self.nodes[child].length
        memcpy(self.cursors + start, self.spare_cursors + start, (stop - start) * sizeof(Cursor))

    def node(self, uint32_t index):
        if index >= self.node_count:
            raise IndexError(index)
        cdef Node node = self.nodes[index]
        cdef int64_t count = 0
        cdef uint32_t at
        for at in range(node.start, node.start + node.length):
            count += self.usage.counts.data.as_longlongs[self.cursors[at].row]
        return node.frame_id, node.size_bytes, count

    def children(self, uint32_t index):
        if index >= self.node_count:
            raise IndexError(index)
        self.expand(index)
        return range(self.nodes[index].first_child, self.nodes[index].first_child + self.nodes[index].child_count)

    def outline(self, int64_t threshold_bytes, uint32_t levels=UINT32_MAX):
        child_counts, sizes, keys = array.array("I"), array.array("q"), array.array("q")
        cdef list children, pending = [0]
        cdef uint32_t index, child, count, kept, small
        cdef int64_t small_bytes
        while pending:
            entry = pending.pop()
            if type(entry) is tuple:
                child_counts.append(0)
                sizes.append(entry[0])
                keys.append(-entry[1])
                continue
            index = entry
            children, kept, small, small_bytes, count = [], 0, 0, 0, 0
            if self.nodes[index].level < levels:
                self.expand(index)
                count = self.nodes[index].child_count
            for child in range(self.nodes[index].first_child, self.nodes[index].first_child + count):
                if self.nodes[child].size_bytes >= threshold_bytes:
                    children.append(child)
                else:
                    small += 1
                    small_bytes += self.nodes[child].size_bytes
            if small:
                while kept < len(children) and self.nodes[<uint32_t>children[kept]].size_bytes >= small_bytes:
                    kept += 1
                children.insert(kept, (small_bytes, small))
            child_counts.append(len(children))
            sizes.append(self.nodes[index].size_bytes)
            keys.append(self.nodes[index].frame_id)
            children.reverse()
            pending += children
        return child_counts, sizes, keys
