"""A module's functions, by name and by address, and what they call."""

import os
import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

from heapsnap.allocators.stubs import Stub
from heapsnap.symbols.elf import STT_FUNC, Elf, c_string

_SHF_EXECINSTR = 4
_PLT_ENTRY_BYTES = 16
_MOST_CALL_DEPTH = 4
# Since Rust 1.88 the global allocator's names are mangled. Link-time optimisation numbers local names.
_DECORATION = re.compile(r"^_RNvCs\w+?_7___rustc\d+_|(\.llvm|\.lto_priv)\.\d+$")


class Function(NamedTuple):
    address: int
    size_bytes: int
    name: str


class Processor(Protocol):
    """x86_64.py and aarch64.py."""

    def branch_targets(self, code: bytes, address: int) -> Iterable[int]: ...
    def references(self, code: bytes, address: int) -> Iterable[int]: ...
    def branches_to(self, code: bytes, address: int, targets: set[int]) -> dict[int, list[int]]: ...
    def make_stub(self, code: bytes, address: int, size_bytes: int) -> Stub: ...


class Code:
    def __init__(self, elf: Elf, processor: Processor) -> None:
        self._elf, self.processor = elf, processor
        self.functions = sorted(
            Function(symbol.address, symbol.size_bytes, _plain(symbol.name)) for symbol in elf.symbols((STT_FUNC,))
        )
        self.named: dict[str, list[Function]] = {}
        for function in self.functions:
            self.named.setdefault(function.name, []).append(function)
        self._sections = [section for section in elf.sections.values() if section.flags & _SHF_EXECINSTR]

    def read(self, address: int, size_bytes: int) -> bytes:
        """As many of these bytes as are code."""
        for section in self._sections:
            if 0 <= (offset := address - section.address) < section.size_bytes:
                return self._elf.read(section.offset + offset, min(size_bytes, section.size_bytes - offset))
        return b""

    def at(self, address: int) -> Function | None:
        index = self._index_after(address)
        function = self.functions[index - 1] if index else None
        return function if function and address < function.address + function.size_bytes else None

    def with_padding(self, function: Function, most_bytes: int) -> bytes:
        """Its first bytes, and any that lie between it and the next function."""
        index = self._index_after(function.address)
        room_bytes = self.functions[index].address - function.address if index < len(self.functions) else most_bytes
        return self.read(function.address, min(room_bytes, most_bytes))

    def _index_after(self, address: int) -> int:
        return bisect_right(self.functions, address, key=lambda function: function.address)

    def branch_targets(self, function: Function) -> Iterator[int]:
        """Also from the part of it that the compiler moved away as seldom run."""
        for part in function, *self.named.get(function.name + ".cold", ()):
            yield from self.processor.branch_targets(self.read(part.address, part.size_bytes), part.address)

    def callers(self, targets: Iterable[Function]) -> dict[int, list[Function]]:
        """The functions that call or jump to each target's address directly."""
        addresses = {target.address for target in targets}
        callers: dict[int, list[Function]] = {address: [] for address in addresses}
        for section in self._sections if addresses else ():
            code = self.read(section.address, section.size_bytes)
            for target, sources in self.processor.branches_to(code, section.address, addresses).items():
                callers[target] += filter(None, map(self.at, sources))
        return callers

    def imports_reached(self, function: Function) -> set[str]:
        """The functions of other modules that it calls, itself or through a few of this module's."""
        imports: set[str] = set()
        seen = level = {function.address}
        for _ in range(_MOST_CALL_DEPTH + 1):
            targets = {self._slots.get(each, each) for address in level for each in self._references(address)}
            imports |= {target for target in targets if isinstance(target, str)}
            level = {target for target in targets if isinstance(target, int)} - seen
            seen = seen | level
        return imports

    def _references(self, address: int) -> Iterable[int]:
        function = self.at(address)
        if function and function.address != address:
            return ()
        size_bytes = function.size_bytes if function else _PLT_ENTRY_BYTES
        references = list(self.processor.references(self.read(address, size_bytes), address))
        return references if function else references[:1]

    @cached_property
    def _slots(self) -> dict[int, int | str]:
        """What the loader puts in each slot: the name of another module's symbol, or an address in this one."""
        symbols, names = self._elf.contents(b".dynsym"), self._elf.contents(b".dynstr")
        slots: dict[int, int | str] = {}
        for table in b".rela.dyn", b".rela.plt":
            for slot, info, addend in struct.iter_unpack("=QQq", self._elf.contents(table)):
                name, section, value = struct.unpack_from("=I2xHQ", symbols, (info >> 32) * 24)
                slots[slot] = os.fsdecode(c_string(names, name)) if name and not section else value + addend
        return slots


def _plain(name: str) -> str:
    return _DECORATION.sub("", name) if "." in name or "___rustc" in name else name
