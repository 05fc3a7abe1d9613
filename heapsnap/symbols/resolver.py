"""Reads one module's symbols and debug information. Imported only for an address that the cache does not have."""

import sys
from collections.abc import Callable
from functools import cache

from heapsnap.symbols.cache import Cache
from heapsnap.symbols.demangle import demangle
from heapsnap.symbols.elf import DamagedError, ElfFile
from heapsnap.symbols.symbol_table import SymbolTable

Place = tuple[str, str, int]  # function, file, line


class Resolver:
    """Keeps what it needs in memory, so the files may go away afterwards."""

    def __init__(self, module: ElfFile, debug: ElfFile, store: Cache, key: str) -> None:
        self._symbols = SymbolTable(module, debug)
        self._demangle = cache(demangle)
        self._dwarf_chain: Callable[[int], list[Place]] = lambda address: []
        self._places: dict[Place, Place] = {}
        self.dwarf_is_damaged = False
        if debug.has_dwarf:
            from heapsnap.symbols.dwarf import LineTable

            try:
                self._dwarf_chain = LineTable(debug, store, key).chain
            except DamagedError:
                self.dwarf_is_damaged = True

    def chain(self, address: int) -> tuple[Place, ...]:
        """The function that holds the address, then the calls inlined there."""
        (name, file, line), *inlined = self._dwarf_chain(address) or [("", "", 0)]
        # DWARF has only the bare name of a static C++ function, and glibc's internal name for a public one.
        outermost = (self._symbols.name(address, name) or name, file, line)
        return tuple(map(self._readable, (outermost, *inlined)))

    def _readable(self, place: Place) -> Place:
        """Equal places become one object, which the cache then stores once."""
        if place not in self._places:
            name, file, line = place
            self._places[place] = (self._demangle(name), sys.intern(file), line if file else 0)
        return self._places[place]
