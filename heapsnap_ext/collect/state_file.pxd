# For other modules that read or write a state file. They raise DamagedStateError past a region's end.

from libc.stdint cimport uint64_t

from heapsnap_ext.collect cimport state as hs


cdef bint fetch_header(int file, hs.hs_header *header) noexcept
cdef write_field(int file, const hs.hs_header *header, const void *field, size_t size_bytes)
cdef bytearray read_region(int file, const hs.hs_header *header, int region, uint64_t start, uint64_t size_bytes)
cdef write_region(int file, const hs.hs_header *header, int region, uint64_t start, bytes data)
