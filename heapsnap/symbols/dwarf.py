"""Files, lines and inlined calls from DWARF. Only the units that hold the wanted addresses are decoded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from heapsnap.symbols.debug_files import Search, open_shared_file, shared_file_link
from heapsnap.symbols.elf import DamagedError, Elf, ElfFile
from heapsnap.symbols.split_dwarf import SplitUnits
from heapsnap_ext.symbols.functions import Functions
from heapsnap_ext.symbols.lines import Lines
from heapsnap_ext.symbols.units import Sections, Unit

Place = tuple[str, str, int]  # function, file, line; plain, so that the cache can marshal it

_SECTIONS = ("info", "abbrev", "line", "line_str", "str", "str_offsets", "addr", "ranges", "rnglists")
_WORTH_THREADS_BYTES = 1 << 20


class _Decoded(NamedTuple):
    functions: Functions
    lines: Lines


class LineTable:
    """The sections are all in memory, so the file may be rebuilt or deleted during the run.

    Damage raises ValueError.
    """

    def __init__(self, debug: ElfFile, search: Search, thread_count: int) -> None:
        self.missing_file = ""  # the first one without which some inlined calls lack their names
        shared = None
        if link := shared_file_link(debug):
            with suppress(OSError, DamagedError), open_shared_file(debug, link, search) as file:
                shared = Sections(_read_sections(file, thread_count))
            self.missing_file = "" if shared else link.path
        self._sections = Sections(_read_sections(debug, thread_count), shared)
        self._offsets = self._sections.offsets_by_address()
        self._split_units = SplitUnits(debug.path)
        self._decoded: dict[int, _Decoded] = {}

    def chain(self, address: int) -> list[Place]:
        """The mangled name, file and line of each call, outermost first; nothing where DWARF says nothing."""
        if (offset := self._offsets.find(address)) < 0:
            return []
        if offset not in self._decoded:
            self._decoded[offset] = self._decode(self._sections.unit_at(offset))
        return list(_places(self._decoded[offset], address))[::-1]

    def _decode(self, unit: Unit) -> _Decoded:
        whole = self._split_units.find(unit) if unit.split_name else unit
        if whole is None:
            self.missing_file = self.missing_file or unit.split_name
        return _Decoded(Functions(whole or unit), Lines(unit))


def _places(unit: _Decoded, address: int) -> Iterator[Place]:
    """Innermost first. A function's place is where it makes the call that is inlined into it."""
    row = unit.lines.line_at(address)
    file, line = (unit.lines.path(row.file_index), row.line) if row else ("", 0)
    calls = unit.functions.calls_at(address)
    for call in calls:
        yield call.name, file, line
        file, line = unit.lines.path(call.file_index), call.line
    if row and not calls:  # assembly, or a split unit whose other part is missing
        yield "", file, line


def _read_sections(file: Elf, thread_count: int) -> dict[str, bytes]:
    if thread_count > 1 and file.size_bytes > _WORTH_THREADS_BYTES:
        from concurrent.futures import ThreadPoolExecutor

        with suppress(RuntimeError), ThreadPoolExecutor(thread_count) as pool:  # a limit may leave no room for threads
            return dict(zip(_SECTIONS, pool.map(file.dwarf, _SECTIONS), strict=True))
    return {name: file.dwarf(name) for name in _SECTIONS}
