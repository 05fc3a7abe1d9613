"""Cuts the light branches off a call tree."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t

from heapsnap_ext.model.call_tree cimport CallTreeBuilder
from heapsnap_ext.model.usage cimport Usage

import array

from heapsnap_ext.model.call_tree import check_tree


def scatter(const uint32_t[::1] values, const uint32_t[::1] places, uint32_t[::1] into):
    cdef Py_ssize_t index
    for index in range(min(values.shape[0], places.shape[0])):
        if values[index] and places[index] < into.shape[0]:
            into[places[index]] = values[index]


cdef class Pruner:
    cdef const uint32_t[::1] parents, frame_ids, stand_ins, groups
    cdef double[::1] own, inclusive, group_weights

    def __init__(self, parents, frame_ids, stand_ins, groups, uint32_t group_limit):
        check_tree(parents, frame_ids, len(stand_ins))
        if len(groups) != len(parents) or max(groups) >= group_limit:
            raise ValueError("a stack has no group")
        self.parents, self.frame_ids, self.stand_ins, self.groups = parents, frame_ids, stand_ins, groups
        self.own = array.array("d", bytes(8 * len(parents)))
        self.inclusive = array.array("d", bytes(8 * len(parents)))
        self.group_weights = array.array("d", bytes(8 * group_limit))

    def weigh(self, Usage usage not None, double scale):
        if usage.stack_limit > self.own.shape[0]:
            raise ValueError("a stack is not in the table")
        cdef Py_ssize_t row
        cdef uint32_t stack
        cdef double weight
        for row in range(len(usage)):
            stack = usage.stacks.data.as_uints[row]
            # Any row at all, also one of blocks without bytes, must leave its stack some weight.
            weight = scale * max(<int64_t>usage.sizes.data.as_longlongs[row], 1e-9)
            self.own[stack] += weight
            self.group_weights[self.groups[stack]] += weight

    def prune(self, double threshold):
        cdef uint32_t stack, node, group, count = self.parents.shape[0]
        cdef uint32_t marker = self.stand_ins.shape[0]
        self.inclusive[:] = self.own
        for stack in range(count - 1, 0, -1):
            self.inclusive[self.parents[stack]] += self.inclusive[stack]
        cdef CallTreeBuilder tree = CallTreeBuilder()
        moved_array = array.array("I", bytes(4 * count))
        cdef uint32_t[::1] moved = moved_array
        cdef uint32_t[::1] anchors = array.array("I", bytes(4 * count))  # the innermost caller that is kept
        cdef uint32_t[::1] new_groups = array.array("I", bytes(4 * (3 * <size_t>count + 1)))
        new_groups[0] = self.groups[0]
        for stack in range(1, count):
            node = anchors[stack] = anchors[self.parents[stack]]
            group = self.groups[stack]
            if self.inclusive[stack] > threshold:
                node = anchors[stack] = tree.child(node, self.stand_ins[self.frame_ids[stack]])
            elif self.own[stack]:
                node = tree.child(node, marker)
                if self.group_weights[group] > threshold:
                    node = tree.child(node, marker + 1 + group)
                else:
                    group = 0
            if self.own[stack]:
                moved[stack], new_groups[node] = node, group
        return tree.parents, tree.frame_ids, array.array("I", bytes(new_groups[:len(tree.parents)])), moved_array
