cimport cython
from cpython cimport array
from libc.stdint cimport uint32_t

from heapsnap_ext.model.call_tree cimport CallTreeBuilder


# What stands in the tree for one of the core's frames: `count` of the profile's, or `innermost_count` at a stack's end.
cdef struct Meaning:
    uint32_t start  # in `chains`
    uint32_t count, innermost_count, role


cdef struct Level:
    uint32_t frame
    uint32_t first_shown  # the level after the C library's call of main, up to this level; or 0
    uint32_t node  # in the tree, for the stack up to this level


@cython.final
cdef class Path:
    cdef Level *levels
    cdef size_t length, capacity
    cdef size_t start, known_end  # the levels between these have nodes, for a stack that is shown from `start` on
    cdef bint is_cut  # and below the frame that marks a cut


@cython.final
cdef class StackPaths:
    cdef CallTreeBuilder tree
    cdef size_t depth, cut_node_count, most_nodes
    cdef readonly array.array nodes
    cdef array.array meanings, chains
    cdef list paths
    cdef readonly bint cuts_coarsely
    cdef object spill
    cdef array.array spill_offsets
    cdef size_t spill_bytes
    cdef readonly size_t shortened_count

    cdef int add_frame(self) except -1
    cdef int set_meaning(self, uint32_t frame, chain, uint32_t innermost_count, uint32_t role) except -1
    cdef int add_node(self, uint32_t node) except -1
    cdef int add_stack(
        self, size_t path_number, size_t shared, const uint32_t *frames, size_t count, size_t window
    ) except -1
    cdef bint restore(self, size_t stack) except -1

    cdef int refill(self, Path path, size_t shared, const uint32_t *frames, size_t count) except -1
    cdef size_t first_kept_level(self, size_t first_shown, size_t end, size_t window_start) noexcept
    cdef uint32_t node_of(self, Path path, size_t start, size_t end, bint is_cut) except? 0
    cdef int write_spill(self, Path path, size_t start, size_t end, bint is_cut) except -1
