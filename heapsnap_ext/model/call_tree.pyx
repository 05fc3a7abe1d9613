"""Collapses stacks into a tree in which each path stands once."""

cimport cython
from cpython cimport array
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc

from heapsnap_ext.model.usage cimport Usage

import array

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


@cython.final
cdef class CallTreeBuilder:
    def __cinit__(self):
        self.parents, self.frame_ids = array.array("I"), array.array("I")
        self.append(0, 0)
        self.grow_slots()

    def __dealloc__(self):
        free(self.children)
        free(self.slots)

    cpdef uint32_t child(self, uint32_t parent, uint32_t frame_id) except 0:
        if parent >= len(self.parents):
            raise ValueError("the parent is not in the tree")
        cdef uint32_t node = self.children[parent].first
        if not node:
            node = self.append(parent, frame_id)
            self.children[parent].first = node
        if self.frame_ids.data.as_uints[node] == frame_id:
            return node
        node = self.children[parent].second
        if not node:
            node = self.append(parent, frame_id)
            self.children[parent].second = node
        if self.frame_ids.data.as_uints[node] == frame_id:
            return node
        if 2 * self.hashed > self.mask:
            self.grow_slots()
        cdef uint32_t *slot = self.find_slot(parent, frame_id)
        if not slot[0]:
            slot[0] = self.append(parent, frame_id)
            self.hashed += 1
        return slot[0]

    cpdef uint32_t twin(self, uint32_t node) except 0:
        if not 0 < node < len(self.parents):
            raise ValueError("the node is not in the tree")
        return self.append(self.parents.data.as_uints[node], self.frame_ids.data.as_uints[node])

    cdef uint32_t append(self, uint32_t parent, uint32_t frame_id) except? 0:
        cdef uint32_t node = len(self.parents)
        cdef Children *children = self.children
        if node == self.capacity:
            children = <Children *>realloc(children, 2 * (self.capacity + 32) * sizeof(Children))
            if not children:
                raise MemoryError
            self.children, self.capacity = children, 2 * (self.capacity + 32)
        array.resize_smart(self.frame_ids, node + 1)
        array.resize_smart(self.parents, node + 1)
        self.parents.data.as_uints[node], self.frame_ids.data.as_uints[node] = parent, frame_id
        children[node] = Children(0, 0)
        return node

    cdef uint32_t *find_slot(self, uint32_t parent, uint32_t frame_id) noexcept:
        cdef size_t index = ((<uint64_t>frame_id << 32 | parent) * GOLDEN_RATIO) >> 32
        cdef uint32_t node
        while True:
            index &= self.mask
            node = self.slots[index]
            if not node or (
                self.parents.data.as_uints[node] == parent and self.frame_ids.data.as_uints[node] == frame_id
            ):
                return &self.slots[index]
            index += 1

    cdef int grow_slots(self) except -1:
        cdef uint32_t *old = self.slots
        cdef size_t index, old_count = self.mask + 1 if old else 0, count = max(4 * old_count, <size_t>256)
        cdef uint32_t node
        cdef uint32_t *slots = <uint32_t *>calloc(count, sizeof(uint32_t))
        if not slots:
            raise MemoryError
        self.slots, self.mask = slots, count - 1
        for index in range(old_count):
            node = old[index]
            if node:
                self.find_slot(self.parents.data.as_uints[node], self.frame_ids.data.as_uints[node])[0] = node
        free(old)
        return 0

    def graft(self, const uint32_t[::1] parents, const uint32_t[::1] frame_ids, list chains):
        cdef array.array starts = array.array("I", [0]), links = array.array("I")
        cdef uint32_t old, node, link, frame_count = len(chains)
        array.resize(starts, frame_count + 1)
        for link in range(frame_count):
            if type(chains[link]) is list:
                links.fromlist(chains[link])
            else:
                array.resize_smart(links, len(links) + 1)
                links.data.as_uints[len(links) - 1] = chains[link]
            starts.data.as_uints[link + 1] = len(links)
        cdef array.array moved = array.clone(starts, parents.shape[0], True)
        for old in range(1, parents.shape[0]):
            if parents[old] >= old or frame_ids[old] >= frame_count:
                raise ValueError("the stacks do not form a tree")
            node = moved.data.as_uints[parents[old]]
            for link in range(starts.data.as_uints[frame_ids[old]], starts.data.as_uints[frame_ids[old] + 1]):
                node = child_in(self, node, links.data.as_uints[link])
            moved.data.as_uints[old] = node
        return moved


def check_tree(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, uint32_t frame_count):
    cdef bint is_wrong = not 0 < parents.shape[0] == frame_ids.shape[0] or parents[0] or frame_ids[0]
    cdef Py_ssize_t node
    for node in range(1, 0 if is_wrong else parents.shape[0]):
        is_wrong |= (parents[node] >= <uint32_t>node) | (frame_ids[node] >= frame_count)
    if is_wrong:
        raise ValueError("the stacks do not form a tree")


def deepest(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, uint32_t frame_count):
    check_tree(parents, frame_ids, frame_count)
    cdef array.array depths = array.clone(array.array("I"), parents.shape[0], True)
    cdef uint32_t node, depth = 0
    for node in range(1, parents.shape[0]):
        depths.data.as_uints[node] = depths.data.as_uints[parents[node]] + 1
        depth = max(depth, depths.data.as_uints[node])
    return depth


def bytes_below_frames(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, size_t frame_count, Usage usage):
    if usage.stack_limit > parents.shape[0]:
        raise ValueError("a stack is not in the tree")
    cdef array.array sums = array.clone(array.array("d"), frame_count, True)
    cdef array.array below = array.clone(sums, usage.stack_limit, True)
    cdef Py_ssize_t row, node
    for row in range(len(usage)):
        below.data.as_doubles[usage.stacks.data.as_uints[row]] += usage.sizes.data.as_longlongs[row]
    for node in range(len(below) - 1, 0, -1):
        below.data.as_doubles[parents[node]] += below.data.as_doubles[node]
        sums.data.as_doubles[frame_ids[node]] += below.data.as_doubles[node]
    return sums


def trim_innermost(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, const unsigned char[::1] unwanted):
    check_tree(parents, frame_ids, unwanted.shape[0])
    cdef array.array trimmed = array.clone(array.array("I"), parents.shape[0], True)
    cdef uint32_t node
    for node in range(1, parents.shape[0]):
        if unwanted[frame_ids[node]] and parents[node]:
            trimmed.data.as_uints[node] = trimmed.data.as_uints[parents[node]]
        else:
            trimmed.data.as_uints[node] = node
    return trimmed


def without_callers(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, const unsigned char[::1] outermost):
    check_tree(parents, frame_ids, outermost.shape[0])
    cdef array.array cut = array.clone(array.array("I"), parents.shape[0], True)
    cdef uint32_t node
    for node in range(1, parents.shape[0]):
        if not outermost[frame_ids[node]]:
            cut.data.as_uints[node] = parents[node]
    return cut
