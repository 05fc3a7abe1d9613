"""Joins one module's symbols and debug information. Imported only for an address that the cache does not have."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from heapsnap.symbols.cache import Cache
from heapsnap.symbols.demangle import demangle
from heapsnap.symbols.elf import DamagedError, Elf
from heapsnap.symbols.symbol_table import SymbolTable

if TYPE_CHECKING:
    from heapsnap.symbols.dwarf import LineTable, Place


class Resolver:
    """Keeps what it needs in memory, so the files may go away afterwards."""

    def __init__(self, module: Elf, debug: Elf, store: Cache, key: str, thread_count: int) -> None:
        self._symbols = SymbolTable(module, debug)
        self._demangle = cache(demangle)
        self._places: dict[Place, Place] = {}
        self._has_dwarf = debug.has_dwarf
        self._lines: LineTable | None = None
        if self._has_dwarf:
            from heapsnap.symbols.dwarf import LineTable

            with suppress(DamagedError):
                self._lines = LineTable(debug, store, key, thread_count)

    @property
    def dwarf_is_damaged(self) -> bool:
        return self._has_dwarf and not self._lines

    def chains(self, addresses: Sequence[int]) -> dict[int, tuple[Place, ...]]:
        """For each address, the function that holds it, then the calls inlined there."""
        found: list[list[Place]] = [[]] * len(addresses)
        try:
            found = self._lines.chains(addresses) if self._lines else found
        except DamagedError:
            self._lines = None
        return dict(zip(addresses, map(self._readable_chain, addresses, found), strict=True))

    def _readable_chain(self, address: int, chain: list[Place]) -> tuple[Place, ...]:
        (name, file, line), *inlined = chain or [("", "", 0)]
        # DWARF has only the bare name of a static C++ function, and glibc's internal name for a public one.
        outermost = (self._symbols.name(address, name) or name, file, line)
        return tuple(map(self._readable, (outermost, *inlined)))

    def _readable(self, place: Place) -> Place:
        """Equal places become one object, which the cache then stores once."""
        if place not in self._places:
            name, file, line = place
            self._places[place] = (self._demangle(name), sys.intern(file), line if file else 0)
        return self._places[place]
