"""A file's compilation units, and the entries in them (DWARF 2 to 5, with GNU's split and shared files)."""

from cpython cimport array
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memset

from heapsnap_ext.symbols cimport forms
from heapsnap_ext.symbols.cursor cimport (
    Cursor,
    cursor_at,
    enter,
    read_fixed,
    read_signed,
    read_string,
    read_unsigned,
    skip,
)
from heapsnap_ext.symbols.forms cimport FORM_IMPLICIT_CONST, Value, read_value
from heapsnap_ext.symbols.range_map cimport RangeMap

import array
from bisect import bisect_right

cdef enum:
    UT_TYPE = 2
    UT_SKELETON = 4
    UT_SPLIT_COMPILE = 5
    UT_SPLIT_TYPE = 6

cdef enum:
    RLE_END_OF_LIST, RLE_BASE_ADDRESSX, RLE_STARTX_ENDX, RLE_STARTX_LENGTH
    RLE_OFFSET_PAIR, RLE_BASE_ADDRESS, RLE_START_END, RLE_START_LENGTH

cdef uint64_t MOST_ABBREVIATIONS = 1 << 16


cdef inline Value *field_for(Entry *entry, uint64_t attribute) noexcept:
    """The numbers are DW_AT_*. Those from 0x2000 on are the vendors' forerunners of DWARF 4 and 5."""
    if attribute == 0x03:
        return &entry.name
    elif attribute in (0x6E, 0x2007):
        return &entry.linkage_name
    elif attribute in (0x31, 0x47):  # abstract_origin, specification
        return &entry.declaration
    elif attribute == 0x11:
        return &entry.low_pc
    elif attribute == 0x12:
        return &entry.high_pc
    elif attribute == 0x55:
        return &entry.ranges
    elif attribute == 0x58:
        return &entry.call_file
    elif attribute == 0x59:
        return &entry.call_line
    elif attribute == 0x01:
        return &entry.sibling
    elif attribute == 0x1B:
        return &entry.directory
    elif attribute == 0x10:
        return &entry.line_program
    elif attribute in (0x73, 0x2133):
        return &entry.addresses_base
    elif attribute == 0x72:
        return &entry.strings_base
    elif attribute == 0x74:
        return &entry.ranges_base
    elif attribute == 0x2132:
        return &entry.split_ranges_base
    elif attribute in (0x76, 0x2130):
        return &entry.split_name
    elif attribute == 0x2131:
        return &entry.split_id
    return &entry.ignored


cdef class AbbreviationTable:
    """Says where each kind of entry is described. It is read only as far as needed."""

    cdef Cursor unread
    cdef array.array places

    cdef const uint8_t *find(self, uint64_t code) except NULL:
        while code >= <uint64_t>len(self.places) or not self.places.data.as_ulonglongs[code]:
            self.read_next()
        return <const uint8_t *><uintptr_t>self.places.data.as_ulonglongs[code]

    cdef int read_next(self) except -1:
        cdef uint64_t code = read_unsigned(&self.unread), form
        if not 0 < code < MOST_ABBREVIATIONS:
            raise ValueError("an entry has no abbreviation")
        if code >= <uint64_t>len(self.places):
            self.places.frombytes(bytes(8 * (code + 1)))
        self.places.data.as_ulonglongs[code] = <uintptr_t>self.unread.at
        read_unsigned(&self.unread)
        skip(&self.unread, 1)
        while True:
            read_unsigned(&self.unread)
            form = read_unsigned(&self.unread)
            if form == FORM_IMPLICIT_CONST:
                read_signed(&self.unread)
            elif not form:
                return 0


cdef class Sections:
    def __init__(self, contents, Sections shared=None):
        self.info, self.abbreviations, self.lines = contents["info"], contents["abbrev"], contents["line"]
        self.strings, self.line_strings = contents["str"], contents["line_str"]
        self.string_offsets, self.addresses = contents["str_offsets"], contents["addr"]
        self.ranges, self.range_lists = contents["ranges"], contents["rnglists"]
        self.shared, self.starts, self.units, self.abbreviation_tables = shared, [], {}, {}
        cdef Cursor cursor
        cdef uint64_t start = 0
        while start < <uint64_t>len(self.info):
            cursor = cursor_at(self.info, start)
            enter(&cursor)
            if cursor.at < cursor.end:
                self.starts.append(start)
            start = cursor.end - <const uint8_t *>self.info

    cpdef Unit unit_at(self, uint64_t offset):
        index = bisect_right(self.starts, offset)
        if not index:
            raise ValueError("an offset is in no unit")
        start = self.starts[index - 1]
        if start not in self.units:
            self.units[start] = Unit(self, start)
        return self.units[start]

    def offsets_by_address(self):
        cdef RangeMap ranges = RangeMap()
        cdef Unit unit
        for start in self.starts:
            unit = Unit(self, start)
            unit.add_ranges(&unit.root, ranges, start)
        self.abbreviation_tables.clear()  # few of them will be needed again
        return ranges

    def split_unit(self, Unit skeleton not None):
        cdef Unit unit, found = None
        for start in self.starts:
            unit = self.unit_at(start)
            if unit.split_id == skeleton.split_id:
                unit.skeleton, unit.base_address, found = skeleton, skeleton.base_address, unit
        return found


cdef class Unit:
    def __init__(self, Sections sections not None, uint64_t start):
        self.sections, self.start = sections, start
        cdef Cursor cursor = cursor_at(sections.info, start)
        cdef uint64_t kind = 0, table_offset, address_bytes, split_id = 0
        self.offset_bytes = enter(&cursor)
        self.version = read_fixed(&cursor, 2)
        if self.version >= 5:
            kind = read_fixed(&cursor, 1)
            address_bytes = read_fixed(&cursor, 1)
            table_offset = read_fixed(&cursor, self.offset_bytes)
        else:
            table_offset = read_fixed(&cursor, self.offset_bytes)
            address_bytes = read_fixed(&cursor, 1)
        if not 2 <= self.version <= 5 or address_bytes != 8:
            raise ValueError("a unit has an unknown layout")
        if kind in (UT_SKELETON, UT_SPLIT_COMPILE):
            split_id = read_fixed(&cursor, 8)
        elif kind in (UT_TYPE, UT_SPLIT_TYPE):
            skip(&cursor, 8 + self.offset_bytes)
        self.abbreviations, self.entries = abbreviation_table(sections, table_offset), cursor
        self.read_entry(&cursor, &self.root)
        self.root.split_id.number |= split_id
        if kind == UT_SPLIT_COMPILE:  # its tables begin right after their headers
            self.root.strings_base.number = 2 * self.offset_bytes
            self.root.ranges_base.number = 2 * self.offset_bytes + 4
        if self.root.low_pc.kind == forms.ADDRESS or self.root.addresses_base.kind:
            self.base_address = self.address(self.root.low_pc)

    @property
    def directory(self):
        return self.text(self.root.directory)

    @property
    def split_name(self):
        return self.text(self.root.split_name)

    @property
    def split_id(self):
        return self.root.split_id.number

    cdef int read_entry(self, Cursor *cursor, Entry *entry) except -1:
        """The attributes that the entry lacks are ABSENT."""
        cdef uint64_t code = read_unsigned(cursor), attribute, form
        cdef Value *field
        memset(entry, 0, sizeof(Entry))
        if not code:
            return 0
        cdef AbbreviationTable table = <AbbreviationTable>self.abbreviations
        cdef Cursor layout = Cursor(table.find(code), table.unread.end)
        entry.tag = read_unsigned(&layout)
        entry.has_children = read_fixed(&layout, 1)
        while True:
            attribute = read_unsigned(&layout)
            form = read_unsigned(&layout)
            if not form:
                return 0
            field = field_for(entry, attribute)
            # DWARF 2 gave a reference into another unit the size of an address.
            read_value(cursor, form, 8 if self.version == 2 and form == 0x10 else self.offset_bytes, field)
            if form == FORM_IMPLICIT_CONST:
                field.number = read_signed(&layout)

    cdef str text(self, Value value):
        """Empty if the value is absent, or in a shared file that was not found."""
        cdef Sections sections = self.sections
        cdef Cursor cursor
        if value.kind == forms.STRING_POINTER:
            return (<const char *><uintptr_t>value.number).decode("utf-8", "surrogateescape")
        if value.kind == forms.STRING_INDEX:
            cursor = cursor_at(sections.string_offsets, self.root.strings_base.number)
            skip(&cursor, value.number * self.offset_bytes)
            cursor = cursor_at(sections.strings, read_fixed(&cursor, self.offset_bytes))
        elif value.kind == forms.STRING_OFFSET:
            cursor = cursor_at(sections.strings, value.number)
        elif value.kind == forms.LINE_STRING_OFFSET:
            cursor = cursor_at(sections.line_strings, value.number)
        elif value.kind == forms.SHARED_STRING_OFFSET and sections.shared is not None:
            cursor = cursor_at(sections.shared.strings, value.number)
        else:
            return ""
        return read_string(&cursor).decode("utf-8", "surrogateescape")

    cdef uint64_t address(self, Value value) except? 255:
        return self.indexed_address(value.number) if value.kind == forms.ADDRESS_INDEX else value.number

    cdef uint64_t indexed_address(self, uint64_t index) except? 255:
        cdef Unit unit = self if self.skeleton is None else self.skeleton
        cdef Cursor cursor = cursor_at(unit.sections.addresses, unit.root.addresses_base.number + 8 * index)
        return read_fixed(&cursor, 8)

    cdef int add_ranges(self, const Entry *entry, RangeMap ranges, int64_t value) except -1:
        """Gives that value to all of the entry's code."""
        cdef uint64_t start, end
        if entry.ranges.kind and self.version >= 5:
            self.add_range_list(entry.ranges, ranges, value)
        elif entry.ranges.kind:
            self.add_old_range_list(entry.ranges.number, ranges, value)
        elif entry.low_pc.kind and entry.high_pc.kind:
            start, end = self.address(entry.low_pc), self.address(entry.high_pc)
            ranges.add(start, start + end if entry.high_pc.kind == forms.NUMBER else end, value)
        return 0

    cdef int add_old_range_list(self, uint64_t offset, RangeMap ranges, int64_t value) except -1:
        cdef Cursor cursor
        cdef uint64_t base = self.base_address, start, end
        if self.skeleton is None:
            cursor = cursor_at(self.sections.ranges, offset)
        else:
            cursor = cursor_at(self.skeleton.sections.ranges, self.skeleton.root.split_ranges_base.number + offset)
        while True:
            start = read_fixed(&cursor, 8)
            end = read_fixed(&cursor, 8)
            if start == UINT64_MAX:
                base = end
            elif start or end:
                ranges.add(base + start, base + end, value)
            else:
                return 0

    cdef int add_range_list(self, Value place, RangeMap ranges, int64_t value) except -1:
        cdef bytes section = self.sections.range_lists
        cdef uint64_t base = self.base_address, table = self.root.ranges_base.number, kind, start, end
        cdef Cursor cursor
        if place.kind == forms.RANGES_INDEX:
            cursor = cursor_at(section, table + place.number * self.offset_bytes)
            place.number = table + read_fixed(&cursor, self.offset_bytes)
        cursor = cursor_at(section, place.number)
        while True:
            kind = read_fixed(&cursor, 1)
            if kind == RLE_END_OF_LIST:
                return 0
            elif kind in (RLE_BASE_ADDRESSX, RLE_STARTX_ENDX, RLE_STARTX_LENGTH):
                start = self.indexed_address(read_unsigned(&cursor))
            elif kind == RLE_OFFSET_PAIR:
                start = base + read_unsigned(&cursor)
            elif kind <= RLE_START_LENGTH:
                start = read_fixed(&cursor, 8)
            else:
                raise ValueError("a range has an unknown kind")
            if kind in (RLE_BASE_ADDRESSX, RLE_BASE_ADDRESS):
                base = end = start
            elif kind == RLE_STARTX_ENDX:
                end = self.indexed_address(read_unsigned(&cursor))
            elif kind == RLE_START_END:
                end = read_fixed(&cursor, 8)
            else:
                end = (base if kind == RLE_OFFSET_PAIR else start) + read_unsigned(&cursor)
            ranges.add(start, end, value)


cdef AbbreviationTable abbreviation_table(Sections sections, uint64_t offset):
    cdef AbbreviationTable table = sections.abbreviation_tables.get(offset)
    if table is None:
        table = AbbreviationTable()
        table.unread, table.places = cursor_at(sections.abbreviations, offset), array.array("Q")
        sections.abbreviation_tables[offset] = table
    return table
