"""Cuts a file's DWARF down to some of its compilation units, since `symbolic` converts all that it is given.

The units that stay keep their offsets, so a reference from one to another is either right or leads nowhere.
"""

import mmap
import struct
from collections.abc import Set

from heapsnap.symbols import elf
from heapsnap.symbols.dwarf_units import LENGTH_BYTES, UnitIndex, end_of
from heapsnap.symbols.elf import DamagedError, Elf, Section

_NEEDED = (b"info", b"abbrev", b"line", b"line_str", b"str", b"str_offsets", b"addr", b"ranges", b"rnglists")
_SEGMENT = struct.Struct("=I12xQ32x")  # type and address
# An abbreviation table for a unit with no attributes and no children, and the whole of such a DWARF 4 unit.
_EMPTY_ABBREVIATIONS, _EMPTY_UNIT = b"\x01\x11\0\0\0\0", struct.Struct("=IHIBB")


class DwarfSections:
    """What names and lines need. It is all in memory, so the file may be rebuilt or deleted during the run."""

    def __init__(self, debug: Elf) -> None:
        self._header, self._load_address = debug.header, debug.load_address
        self._contents = {name: data for name in _NEEDED if (data := debug.dwarf(name))}
        self._info, abbreviations = self._contents.get(b"info", b""), self._contents.get(b"abbrev", b"")
        self._empty_table, self._contents[b"abbrev"] = len(abbreviations), abbreviations + _EMPTY_ABBREVIATIONS
        self.unit_bytes = len(self._info)
        self.index = UnitIndex(self._info, debug.dwarf(b"aranges"), self._contents.get(b"addr", b""))

    def excerpt(self, left_out: Set[int]) -> mmap.mmap:
        """An ELF file in which an empty unit stands for each run of those left out, and takes no memory."""
        head = self._head()
        image = mmap.mmap(-1, len(head) + sum(map(len, self._contents.values())), mmap.MAP_PRIVATE)
        image.write(head)
        for name, data in self._contents.items():
            copied = 0
            for start, end in self._runs(left_out) if name == b"info" else ():
                image.write(memoryview(data)[copied:start])
                image.write(_EMPTY_UNIT.pack(end - start - LENGTH_BYTES, 4, self._empty_table, 8, 1))
                image.seek(end - start - _EMPTY_UNIT.size, 1)
                copied = end
            image.write(memoryview(data)[copied:])
        return image

    def _runs(self, units: Set[int]) -> list[tuple[int, int]]:
        """The start and end of each unbroken run of these units."""
        runs: list[tuple[int, int]] = []
        for start in sorted(units):
            end = end_of(self._info, start)
            if not start + _EMPTY_UNIT.size <= end <= len(self._info) or (runs and start < runs[-1][1]):
                raise DamagedError
            runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, end))
        return runs

    def _head(self) -> bytes:
        """All that comes before the sections' contents."""
        names = b"\0" + b"".join(b".debug_%s\0" % name for name in self._contents)
        segments_at, section_bytes = struct.calcsize(elf.HEADER_LAYOUT), struct.calcsize(elf.SECTION_LAYOUT)
        sections_at, count = segments_at + _SEGMENT.size, 2 + len(self._contents)
        header = self._header._replace(segments_at=segments_at, segment_bytes=_SEGMENT.size, segment_count=1)
        header = header._replace(
            sections_at=sections_at, section_bytes=section_bytes, section_count=count, names_index=1
        )
        names_at = sections_at + count * section_bytes
        sections = [Section(*[0] * 9), Section(0, elf.SHT_STRTAB, 0, 0, names_at, len(names), 0, 0, 1)]
        for name, data in self._contents.items():
            name_offset, offset = names.index(b".debug_%s\0" % name), sections[-1].offset + sections[-1].size_bytes
            sections.append(Section(name_offset, elf.SHT_PROGBITS, 0, 0, offset, len(data), 0, 0, 1))
        table = b"".join(struct.pack(elf.SECTION_LAYOUT, *section) for section in sections)
        return struct.pack(elf.HEADER_LAYOUT, *header) + _SEGMENT.pack(elf.PT_LOAD, self._load_address) + table + names
