from libc.stdint cimport uint64_t

cdef enum:
    PRESENT_BIT = 63  # of a word of pagemap
    EXCLUSIVE_BIT = 56


cdef class AddressSpace:
    cdef int pagemap, memory
    cdef uint64_t page_bytes, counted_pages, exclusive_pages

    cdef bint read_pages(self, uint64_t start, uint64_t page_count, uint64_t *words) noexcept nogil
    cdef bint read_into(self, void *target, uint64_t address, size_t size_bytes) noexcept nogil
    cdef uint64_t count_window(self, uint64_t start, uint64_t page_count) noexcept nogil
