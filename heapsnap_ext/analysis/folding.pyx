"""The loops over all stacks that the trees of `heapsnap print` need."""

from cpython cimport array
from libc.stdint cimport int64_t, uint8_t, uint32_t

from heapsnap_ext.model.usage cimport Usage

import array

from heapsnap_ext.model.call_tree import check_tree

cdef array.array INDICES = array.array("I"), AMOUNTS = array.array("q")


cdef struct Path:
    uint32_t last  # the node that a frame called from here hangs on
    uint32_t loop  # the node that it hangs on if it outranks all since the innermost loop; 0 outside loops
    uint8_t rank  # the highest since that loop
    bint is_in_run


cdef class FoldedTree:
    cdef readonly array.array parents, frame_ids, nodes

    def __init__(
        self, const uint32_t[::1] parents, const uint32_t[::1] frame_ids, bytes ranks, bytes ranks_in_loop, bytes shown
    ):
        cdef uint32_t stack, frame_id, frame_count = len(ranks)
        check_tree(parents.base, frame_ids.base, min(frame_count, len(ranks_in_loop), len(shown)))
        cdef const uint8_t *rank_of = ranks
        cdef const uint8_t *rank_in_loop = ranks_in_loop
        cdef const uint8_t *is_shown = shown
        cdef bytearray room = bytearray(parents.shape[0] * sizeof(Path))
        cdef Path *paths = <Path *><char *>room
        cdef Path path
        cdef uint8_t rank
        self.parents, self.frame_ids = array.array("I", [0]), array.array("I", [0])
        self.nodes = array.clone(INDICES, parents.shape[0], True)
        for stack in range(1, parents.shape[0]):
            frame_id, path = frame_ids[stack], paths[parents[stack]]
            rank = rank_of[frame_id]
            self.nodes.data.as_uints[stack] = self.add(path.loop if rank > path.rank else path.last, frame_id)
            if rank and (rank >= path.rank or is_shown[frame_id]):
                path.last, path.is_in_run = self.nodes.data.as_uints[stack], False
                path.rank = max(path.rank, rank)
            elif rank and not path.is_in_run:
                path.last, path.is_in_run = self.add(path.last, frame_count + frame_id), True
            if 0 < rank_in_loop[frame_id] < path.rank:
                path.loop, path.rank = path.last, rank_in_loop[frame_id]
            paths[stack] = path

    cdef uint32_t add(self, uint32_t parent, uint32_t frame_id) except 0:
        array.extend_buffer(self.parents, <char *>&parent, 1)
        array.extend_buffer(self.frame_ids, <char *>&frame_id, 1)
        return len(self.parents) - 1


def stacks_ending_at(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, const uint32_t[::1] wanted):
    if not parents.shape[0] == frame_ids.shape[0] == wanted.shape[0]:
        raise ValueError("the columns differ in length")
    cdef array.array found = array.clone(INDICES, parents.shape[0], True)
    cdef uint32_t stack, outer
    for stack in range(1, parents.shape[0]):
        if parents[stack] >= stack:
            raise ValueError("the stacks do not form a tree")
        outer = stack
        while outer and frame_ids[outer] != wanted[stack]:
            outer = parents[outer]
            if wanted[outer] == wanted[stack]:
                outer = found.data.as_uints[outer]
                break
        found.data.as_uints[stack] = outer
    return found


def sums_with_callees(const uint32_t[::1] parents, Usage usage not None):
    if usage.stack_limit > parents.shape[0]:
        raise ValueError("a stack is not in the table")
    cdef int64_t[::1] sums = array.clone(AMOUNTS, parents.shape[0], True)
    cdef Py_ssize_t row, stack
    for row in range(len(usage)):
        sums[usage.stacks.data.as_uints[row]] += usage.sizes.data.as_longlongs[row]
    for stack in range(parents.shape[0] - 1, 0, -1):
        if parents[stack] >= stack:
            raise ValueError("the stacks do not form a tree")
        sums[parents[stack]] += sums[stack]
    return sums.base
