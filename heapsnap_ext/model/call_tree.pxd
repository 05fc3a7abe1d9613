cimport cython
from cpython cimport array
from libc.stdint cimport uint32_t


# Most nodes have one or two children, which they link to directly. Only further ones cost a hash look-up.
cdef struct Children:
    uint32_t first, second


@cython.final
cdef class CallTreeBuilder:
    cdef readonly array.array parents, frame_ids
    cdef Children *children
    cdef uint32_t *slots
    cdef size_t capacity, mask, hashed
    cpdef uint32_t child(self, uint32_t parent, uint32_t frame_id) except 0
    cpdef uint32_t twin(self, uint32_t node) except 0
    cdef uint32_t append(self, uint32_t parent, uint32_t frame_id) except? 0
    cdef uint32_t *find_slot(self, uint32_t parent, uint32_t frame_id) noexcept
    cdef int grow_slots(self) except -1


cdef inline uint32_t child_in(CallTreeBuilder tree, uint32_t parent, uint32_t frame_id) except 0:
    """As `child`, for a parent that is known to be in the tree. It has no branch on which of two children is wanted."""
    cdef const uint32_t *frame_ids = tree.frame_ids.data.as_uints
    cdef const uint32_t *pair = &tree.children[parent].first
    cdef uint32_t node = pair[frame_ids[pair[0]] != frame_id]
    return node if node and frame_ids[node] == frame_id else tree.child(parent, frame_id)
