"""The function or variable that holds an address, from ELF symbol tables."""

import os
import re
from collections.abc import Iterator
from operator import attrgetter

from sortedcontainers import SortedKeyList

from heapsnap.symbols.elf import DamagedError, Elf, Symbol, c_string


class SymbolTable:
    def __init__(self, symbols: list[Symbol]) -> None:
        self._symbols = SortedKeyList(symbols, key=attrgetter("address"))
        self._strings = {symbol.strings for symbol in symbols}

    def name(self, address: int, preferred: str = "") -> str:
        """The mangled name, or nothing if no symbol covers the address.

        Of several names for one function, the usual one has the fewest leading underscores: `strdup`, not `__strdup`.
        Identical functions that the linker folded are told apart by `preferred`.
        """
        if (nearest := next(self._symbols.irange_key(None, address, reverse=True), None)) is None:
            return ""
        aliases = self._symbols.irange_key(start := nearest.address, start)
        names = [symbol.name for symbol in aliases if address < start + symbol.size_bytes]
        if len(names) == 1:
            return names[0]
        return min(names, key=lambda n: (len(n) - len(n.lstrip("_")), n != preferred, len(n), n), default="")

    def names_containing(self, text: str) -> Iterator[str]:
        """Mangled. The strings are searched, so a name may be that of another kind of symbol."""
        for strings in self._strings:
            for found in re.finditer(re.escape(os.fsencode(text)), strings):
                yield os.fsdecode(c_string(strings, strings.rfind(b"\0", 0, found.start()) + 1))


def symbols_of(module: Elf, debug: Elf, kinds: tuple[int, ...]) -> list[Symbol]:
    """From the fullest table that the two files have."""
    source = debug if b".symtab" in debug.sections else module
    symbols = source.symbols(kinds)
    if b".symtab" not in source.sections and (packed := module.contents(b".gnu_debugdata")):
        symbols += _unpack_mini_debug_info(packed).symbols(kinds)
    return symbols


def _unpack_mini_debug_info(packed: bytes) -> Elf:
    """Fedora's stripped binaries keep their local symbols in a compressed ELF file inside a section."""
    import lzma

    try:
        data = lzma.decompress(packed)
    except lzma.LZMAError as error:
        raise DamagedError from error
    return Elf(lambda size, offset: data[offset : offset + size], len(data))
