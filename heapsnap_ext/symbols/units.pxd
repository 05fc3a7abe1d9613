from libc.stdint cimport int64_t, uint64_t

from heapsnap_ext.symbols.cursor cimport Cursor
from heapsnap_ext.symbols.forms cimport Value
from heapsnap_ext.symbols.range_map cimport RangeMap


# The attributes that names and lines need. All others are read into `ignored`.
cdef struct Entry:
    uint64_t tag  # 0 ends a list of children
    bint has_children
    Value name, linkage_name, declaration, low_pc, high_pc, ranges, call_file, call_line, sibling, ignored
    Value directory, line_program, addresses_base, strings_base, ranges_base, split_ranges_base, split_name, split_id


cdef class Sections:
    cdef bytes info, abbreviations, lines, strings, line_strings, string_offsets, addresses, ranges, range_lists
    cdef Sections shared
    cdef list starts
    cdef dict units, abbreviation_tables
    cpdef Unit unit_at(self, uint64_t offset)


cdef class Unit:
    cdef Sections sections
    cdef Unit skeleton  # of a split unit: the part that is in the module
    cdef object abbreviations
    cdef Cursor entries
    cdef Entry root
    cdef uint64_t start, base_address
    cdef int version, offset_bytes
    cdef int read_entry(self, Cursor *cursor, Entry *entry) except -1
    cdef str text(self, Value value)
    cdef uint64_t address(self, Value value) except? 255
    cdef uint64_t indexed_address(self, uint64_t index) except? 255
    cdef int add_ranges(self, const Entry *entry, RangeMap ranges, int64_t value) except -1
    cdef int add_old_range_list(self, uint64_t offset, RangeMap ranges, int64_t value) except -1
    cdef int add_range_list(self, Value place, RangeMap ranges, int64_t value) except -1
