"""The functions of one unit, and the calls that are inlined into them."""

from cpython cimport array
from libc.stdint cimport int64_t, uint8_t, uint64_t

from heapsnap_ext.symbols cimport forms
from heapsnap_ext.symbols.cursor cimport Cursor, cursor_at, skip
from heapsnap_ext.symbols.range_map cimport RangeMap, append
from heapsnap_ext.symbols.units cimport Entry, Sections, Unit

import array
from collections import namedtuple

Call = namedtuple("Call", ["name", "file_index", "line"])

cdef enum:
    TAG_INLINED_SUBROUTINE = 0x1D
    TAG_MODULE = 0x1E
    TAG_SUBPROGRAM = 0x2E
    TAG_NAMESPACE = 0x39
    MOST_DEPTH = 4096
    MOST_DECLARATIONS = 16  # that one entry leads through; damage could make a circle

# A function, or a call that is inlined into it.
cdef struct Scope:
    int64_t caller  # the index of the scope that it is inlined into, or -1
    uint64_t depth, entry_offset, call_file, call_line


cdef class Functions:
    cdef Unit unit
    cdef RangeMap offsets  # of the functions' entries
    cdef bint has_nested
    cdef dict bodies

    def __init__(self, Unit unit not None):
        self.unit, self.bodies = unit, {}
        self.list_functions(False)

    cdef int list_functions(self, bint with_nested) except -1:
        """Most entries are inside types and functions, where only a local class or a lambda can have code."""
        cdef Cursor cursor = self.unit.entries
        cdef const uint8_t *section = self.unit.sections.info
        cdef Entry entry
        cdef uint64_t offset
        cdef bint is_entered
        self.offsets, self.has_nested = RangeMap(), with_nested
        self.unit.read_entry(&cursor, &entry)  # the root
        while cursor.at < cursor.end:
            offset = cursor.at - section
            self.unit.read_entry(&cursor, &entry)
            if entry.tag == TAG_SUBPROGRAM:
                self.unit.add_ranges(&entry, self.offsets, offset)
            is_entered = with_nested or entry.tag in (TAG_NAMESPACE, TAG_MODULE)
            if entry.sibling.kind == forms.UNIT_REFERENCE and not is_entered:
                skip(&cursor, self.unit.start + entry.sibling.number - (cursor.at - section))
        return 0

    def calls_at(self, uint64_t address):
        if self.offsets.find(address) < 0 and not self.has_nested:
            self.list_functions(True)
        offset = self.offsets.find(address)
        if offset < 0:
            return []
        if offset not in self.bodies:
            self.bodies[offset] = Body(self.unit, offset)
        return (<Body>self.bodies[offset]).calls_at(address)


cdef class Body:
    """One function's scopes."""

    cdef Unit unit
    cdef array.array scopes
    cdef RangeMap ranges  # the lowest value is the deepest scope's, and its low half is the scope's index
    cdef dict calls

    def __init__(self, Unit unit not None, uint64_t offset):
        self.unit, self.scopes, self.ranges, self.calls = unit, array.array("Q"), RangeMap(), {}
        cdef const uint8_t *section = unit.sections.info
        cdef Cursor cursor = Cursor(section + offset, unit.entries.end)
        cdef Entry entry
        cdef int64_t around[MOST_DEPTH]  # the innermost scope at each level of the tree of entries
        cdef int64_t scope
        unit.read_entry(&cursor, &entry)
        around[1] = self.add(&entry, offset, -1)
        cdef uint64_t level = entry.has_children != 0
        while level and cursor.at < cursor.end:
            offset, scope = cursor.at - section, around[level]
            unit.read_entry(&cursor, &entry)
            if entry.tag == TAG_SUBPROGRAM:  # a nested function is a body of its own
                scope = -1
            elif entry.tag == TAG_INLINED_SUBROUTINE and scope >= 0:
                scope = self.add(&entry, offset, scope)
            elif not entry.tag:
                level -= 1
            if entry.has_children:
                level += 1
                if level == MOST_DEPTH:
                    raise ValueError("entries are nested too deeply")
                around[level] = scope

    cdef inline Scope *scope(self, int64_t index) noexcept:
        return <Scope *>self.scopes.data.as_voidptr + index

    cdef int64_t add(self, const Entry *entry, uint64_t offset, int64_t caller) except -1:
        cdef int64_t index = len(self.scopes) * 8 // sizeof(Scope)
        cdef uint64_t depth = self.scope(caller).depth + 1 if caller >= 0 else 0
        self.unit.add_ranges(entry, self.ranges, (MOST_DEPTH - depth) << 32 | index)
        cdef Scope *scope = <Scope *>append(self.scopes, sizeof(Scope))
        scope[0] = Scope(caller, depth, offset, entry.call_file.number, entry.call_line.number & 0x7FFFFFFF)
        return index

    cdef list calls_at(self, uint64_t address):
        cdef int64_t index = self.ranges.find(address)
        cdef Scope *scope
        calls = []
        while index >= 0:
            index &= 0x7FFFFFFF
            scope = self.scope(index)
            if index not in self.calls:
                self.calls[index] = Call(name_of(self.unit, scope.entry_offset), scope.call_file, scope.call_line)
            calls.append(self.calls[index])
            index = scope.caller
        return calls


cdef str name_of(Unit unit, uint64_t offset):
    """The linker's name if the entry or its declaration has one, since that is qualified. Otherwise the bare one."""
    cdef Entry entry
    cdef Cursor cursor
    cdef Sections sections
    name = ""
    for _ in range(MOST_DECLARATIONS):
        cursor = cursor_at(unit.sections.info, offset)
        unit.read_entry(&cursor, &entry)
        if linkage_name := unit.text(entry.linkage_name):
            return linkage_name
        name = name or unit.text(entry.name)
        offset = entry.declaration.number
        sections = unit.sections.shared if entry.declaration.kind == forms.SHARED_REFERENCE else unit.sections
        if entry.declaration.kind == forms.UNIT_REFERENCE:
            offset += unit.start
        elif entry.declaration.kind in (forms.FILE_REFERENCE, forms.SHARED_REFERENCE) and sections is not None:
            unit = sections.unit_at(offset)
        else:
            break
    return name
