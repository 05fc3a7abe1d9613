"""Joins one module's symbols and debug information. Imported only for an address that the cache does not have."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from heapsnap.symbols.cython_code import CythonCode
from heapsnap.symbols.debug_files import Search
from heapsnap.symbols.demangle import demangle
from heapsnap.symbols.elf import FUNCTIONS, ElfFile
from heapsnap.symbols.symbol_table import SymbolTable, symbols_of

if TYPE_CHECKING:
    from heapsnap.symbols.dwarf import LineTable, Place


class Resolver:
    """Keeps what it needs in memory, so the files may go away afterwards."""

    def __init__(self, module: ElfFile, debug: ElfFile, search: Search, thread_count: int) -> None:
        self._symbols = SymbolTable(symbols_of(module, debug, FUNCTIONS))
        self._cython = CythonCode(self._symbols.names_containing, debug.status.st_mtime_ns)
        self._demangle = cache(demangle)
        self._places: dict[Place, Place] = {}
        self._is_damaged = False
        self._lines: LineTable | None = None
        if debug.has_dwarf:
            from heapsnap.symbols.dwarf import LineTable

            try:
                self._lines = LineTable(debug, search, thread_count)
            except ValueError:
                self._is_damaged = True

    @property
    def defect(self) -> str:
        """What is wrong with the debug information so far, as the end of a sentence."""
        if self._is_damaged:
            return "is damaged, so lines are missing"
        if self._lines and self._lines.missing_file:
            return f"needs {self._lines.missing_file}, which is missing or from another build; inlined calls lack names"
        return ""

    def chains(self, addresses: Sequence[int]) -> dict[int, tuple[Place, ...]]:
        """For each address, the function that holds it, then the calls inlined there."""
        return {address: self._chain(address) for address in addresses}

    def _chain(self, address: int) -> tuple[Place, ...]:
        try:
            chain = self._lines.chain(address) if self._lines else []
        except ValueError:
            chain, self._is_damaged = [], True
        (name, file, line), *inlined = chain or [("", "", 0)]
        # DWARF has only the bare name of a static C++ function, and glibc's internal name for a public one.
        outermost = (self._symbols.name(address, name) or name, file, line)
        return tuple(map(self._readable, (outermost, *inlined)))

    def _readable(self, place: Place) -> Place:
        """Equal places become one object, which the cache then stores once."""
        if place not in self._places:
            name, file, line = place
            self._places[place] = self._cython.translate(self._demangle(name), sys.intern(file), line if file else 0)
        return self._places[place]
