"""Runs one unit's line program (DWARF 5, section 6.2), and looks addresses up in its rows."""

from cpython cimport array
from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t, uint64_t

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
from heapsnap_ext.symbols.forms cimport Value, read_value
from heapsnap_ext.symbols.range_map cimport RangeMap, append
from heapsnap_ext.symbols.units cimport Unit

import array
import os
from collections import namedtuple

Line = namedtuple("Line", ["file_index", "line"])

cdef enum:
    LNS_EXTENDED, LNS_COPY, LNS_ADVANCE_PC, LNS_ADVANCE_LINE, LNS_SET_FILE
    LNS_CONST_ADD_PC = 8
    LNS_FIXED_ADVANCE_PC = 9
    LNE_END_SEQUENCE = 1
    LNE_SET_ADDRESS = 2
    LNCT_PATH = 1
    LNCT_DIRECTORY_INDEX = 2

cdef struct Row:
    uint64_t address
    uint32_t file, line

# What the header says of the program's opcodes.
cdef struct Opcodes:
    uint8_t instruction_bytes, line_range, first_special
    int8_t line_base
    const uint8_t *operand_counts


cdef class Lines:
    cdef Unit unit
    cdef list directories, files  # each a name, and the index of the directory that it is in
    cdef dict paths
    cdef array.array rows
    cdef RangeMap sequences  # the values hold the indices of a sequence's first row and of its end, as two halves

    def __init__(self, Unit unit not None):
        self.unit, self.rows, self.sequences = unit, array.array("Q"), RangeMap()
        self.directories, self.files, self.paths = [], [], {}
        if not unit.root.line_program.kind:
            return
        cdef Cursor cursor = cursor_at(unit.sections.lines, unit.root.line_program.number), header
        cdef int offset_bytes = enter(&cursor), version = read_fixed(&cursor, 2)
        skip(&cursor, 2 if version >= 5 else 0)  # the sizes of addresses and segments
        header.at = skip(&cursor, read_fixed(&cursor, offset_bytes))
        header.end = cursor.at
        cdef Opcodes opcodes
        opcodes.instruction_bytes = read_fixed(&header, 1)
        skip(&header, 2 if version >= 4 else 1)  # operations in an instruction, and the first value of is_stmt
        opcodes.line_base = read_fixed(&header, 1)
        opcodes.line_range = read_fixed(&header, 1)
        opcodes.first_special = read_fixed(&header, 1)
        if not opcodes.line_range or not opcodes.first_special:
            raise ValueError("a line program has no opcodes")
        opcodes.operand_counts = skip(&header, opcodes.first_special - 1)
        if version >= 5:
            self.directories = self.read_names(&header, offset_bytes)
            self.files = self.read_names(&header, offset_bytes)
        else:
            self.directories = [(unit.directory, 0), *read_old_names(&header, False)]
            self.files = [("", 0), *read_old_names(&header, True)]
        self.run(cursor, opcodes)

    cdef list read_names(self, Cursor *cursor, int offset_bytes):
        cdef Value value
        layout = [(read_unsigned(cursor), read_unsigned(cursor)) for _ in range(read_fixed(cursor, 1))]
        cdef uint64_t count = read_unsigned(cursor)
        if count > <uint64_t>(cursor.end - cursor.at):
            raise ValueError("a line program has too many files")
        names = []
        for _ in range(count):
            name, directory = "", 0
            for content, form in layout:
                read_value(cursor, form, offset_bytes, &value)
                if content == LNCT_PATH:
                    name = self.unit.text(value)
                elif content == LNCT_DIRECTORY_INDEX:
                    directory = value.number
            names.append((name, directory))
        return names

    cdef int run(self, Cursor cursor, Opcodes opcodes) except -1:
        cdef Row row = Row(0, 1, 1)
        cdef Cursor extended
        cdef uint64_t opcode, step, first = 0, count = 0
        while cursor.at < cursor.end:
            opcode = read_fixed(&cursor, 1)
            if opcode >= opcodes.first_special:
                step = opcode - opcodes.first_special
                row.address += step // opcodes.line_range * opcodes.instruction_bytes
                row.line += opcodes.line_base + step % opcodes.line_range
            elif opcode == LNS_EXTENDED:
                extended.at = skip(&cursor, read_unsigned(&cursor))
                extended.end = cursor.at
                step = read_fixed(&extended, 1)
                if step == LNE_SET_ADDRESS:
                    row.address = read_fixed(&extended, 8)
                elif step == LNE_END_SEQUENCE:
                    if first < count:
                        self.sequences.add(self.row(first).address, row.address, first << 32 | count)
                    row, first = Row(0, 1, 1), count
            elif opcode == LNS_ADVANCE_PC:
                row.address += read_unsigned(&cursor) * opcodes.instruction_bytes
            elif opcode == LNS_ADVANCE_LINE:
                row.line += read_signed(&cursor)
            elif opcode == LNS_SET_FILE:
                row.file = read_unsigned(&cursor)
            elif opcode == LNS_CONST_ADD_PC:
                row.address += (255 - opcodes.first_special) // opcodes.line_range * opcodes.instruction_bytes
            elif opcode == LNS_FIXED_ADVANCE_PC:
                row.address += read_fixed(&cursor, 2)
            else:
                for _ in range(opcodes.operand_counts[opcode - 1]):
                    read_unsigned(&cursor)
            if opcode >= opcodes.first_special or opcode == LNS_COPY:
                (<Row *>append(self.rows, sizeof(Row)))[0] = row
                count += 1
        return 0

    cdef inline Row *row(self, size_t index) noexcept:
        return <Row *>self.rows.data.as_voidptr + index

    def line_at(self, uint64_t address):
        cdef int64_t sequence = self.sequences.find(address)
        if sequence < 0:
            return None
        cdef size_t low = sequence >> 32, high = <uint32_t>sequence, middle
        while high - low > 1:
            middle = (low + high) // 2
            if self.row(middle).address <= address:
                low = middle
            else:
                high = middle
        return Line(self.row(low).file, self.row(low).line & 0x7FFFFFFF)

    def path(self, file_index):
        if file_index not in self.paths:
            name, directory = self.files[file_index] if file_index < len(self.files) else ("", 0)
            # The first directory is the compiler's own, and the others may be relative to it.
            folders = [self.directories[index][0] for index in sorted({0, directory}) if index < len(self.directories)]
            self.paths[file_index] = name and os.path.normpath(os.path.join(*folders, name))
        return self.paths[file_index]


cdef list read_old_names(Cursor *cursor, bint are_files):
    names = []
    while name := read_string(cursor).decode("utf-8", "surrogateescape"):
        names.append((name, read_unsigned(cursor) if are_files else 0))
        for _ in range(2 * are_files):  # its time and size
            read_unsigned(cursor)
    return names
