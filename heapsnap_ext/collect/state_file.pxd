# For other modules that read or write a state file. They raise DamagedStateError past a region's end.

from libc.stdint cimport uint64_t

from heapsnap_ext.collect cimport state as hs


cdef extern from "state/extents.h" nogil:
    struct file_piece:
        uint64_t offset, size_bytes
    file_piece find_piece(const hs.hs_header *header, int region, uint64_t position)

cdef uint64_t read_into(
    char *target, int file, const hs.hs_header *header, int region, uint64_t start, uint64_t size_bytes
) noexcept
cdef bytearray read_snapshots(int file, const hs.hs_header *header)
cdef bytearray read_sites(int file, const hs.hs_header *header)
cdef bint fetch_header(int file, hs.hs_header *header) noexcept
cdef write_field(int file, const hs.hs_header *header, const void *field, size_t size_bytes)
cdef bytearray read_region(int file, const hs.hs_header *header, int region, uint64_t start, uint64_t size_bytes)
cdef write_region(int file, const hs.hs_header *header, int region, uint64_t start, bytes data)
