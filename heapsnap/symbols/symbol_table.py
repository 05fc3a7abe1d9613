"""The function that holds an address, from ELF symbol tables."""

import os
from operator import itemgetter

from sortedcontainers import SortedKeyList

from heapsnap.symbols.elf import DamagedError, Elf, c_string


class SymbolTable:
    def __init__(self, module: Elf, debug: Elf) -> None:
        source = debug if b".symtab" in debug.sections else module
        functions = source.functions()
        if b".symtab" not in source.sections and (packed := module.contents(b".gnu_debugdata")):
            functions += _unpack_mini_debug_info(packed).functions()
        self._functions = SortedKeyList(functions, key=itemgetter(0))

    def name(self, address: int, preferred: str = "") -> str:
        """The mangled name, or nothing if no symbol covers the address.

        Of several names for one function, the usual one has the fewest leading underscores: `strdup`, not `__strdup`.
        Identical functions that the linker folded are told apart by `preferred`.
        """
        start = next(self._functions.irange_key(None, address, reverse=True), (0,))[0]
        names = [
            os.fsdecode(c_string(strings, offset).partition(b"@")[0])
            for _, size, strings, offset in self._functions.irange_key(start, start)
            if address < start + size
        ]
        if len(names) == 1:
            return names[0]
        return min(names, key=lambda n: (len(n) - len(n.lstrip("_")), n != preferred, len(n), n), default="")


def _unpack_mini_debug_info(packed: bytes) -> Elf:
    """Fedora's stripped binaries keep their local symbols in a compressed ELF file inside a section."""
    import lzma

    try:
        data = lzma.decompress(packed)
    except lzma.LZMAError as error:
        raise DamagedError from error
    return Elf(lambda size, offset: data[offset : offset + size], len(data))
