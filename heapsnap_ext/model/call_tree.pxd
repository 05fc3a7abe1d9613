from cpython cimport array
from libc.stdint cimport uint32_t


cdef class CallTreeBuilder:
    cdef readonly array.array parents, frame_ids
    cdef array.array first_children, second_children
    cdef uint32_t *slots
    cdef size_t mask, hashed
    cpdef uint32_t child(self, uint32_t parent, uint32_t frame_id) except 0
    cpdef uint32_t twin(self, uint32_t node) except 0
    cdef uint32_t append(self, uint32_t parent, uint32_t frame_id) except 0
    cdef uint32_t *find_slot(self, uint32_t parent, uint32_t frame_id) noexcept
    cdef int grow_slots(self) except -1
