"""A module's functions, by name and by address, and what they call."""

import os
import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Protocol

from heapsnap.allocators.stubs import Stub
from heapsnap.symbols.elf import STT_FUNC, Elf, c_string

_SHF_EXECINSTR, _STT_NOTYPE = 4, 0
_SYMBOL = struct.Struct("=IBxHQ8x")
_PLT_ENTRY_BYTES = 16
_MOST_CALL_DEPTH = _MOST_PARTS = 4
_NEIGHBOURHOOD_BYTES = 48 << 10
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
    def branches_to(self, code: bytes, address: int, targets: set[int]) -> list[int]: ...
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
        self._all_names = "\0".join([*self.named, ""])
        self._references: dict[int, set[int]] = {}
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

    def callers(self, targets: Iterable[Function]) -> Iterator[Function]:
        """The functions that call or jump to any of them directly."""
        addresses = {target.address for target in targets}
        for section in self._sections if addresses else ():
            code = self.read(section.address, section.size_bytes)
            yield from filter(None, map(self.at, self.processor.branches_to(code, section.address, addresses)))

    def names_ending(self, ends: Iterable[str]) -> set[str]:
        text = self._all_names
        found = (match.end() - 1 for end in ends for match in re.finditer(re.escape(end + "\0"), text))
        return {text[text.rfind("\0", 0, at) + 1 : at] for at in found}

    def parts_of(self, name: str) -> list[Function]:
        """The pieces that GCC splits off a function, to inline its first test into its callers."""
        return [function for number in range(_MOST_PARTS) for function in self.named.get(f"{name}.part.{number}", ())]

    def aliases_of(self, function: Function) -> list[Function]:
        return self.functions[self._index_after(function.address - 1) : self._index_after(function.address)]

    def neighbours_of(self, function: Function) -> list[Function]:
        """Those that may come from the same source file. Compilers put main apart."""
        first, last = (self._index_after(function.address + side * _NEIGHBOURHOOD_BYTES) for side in (-1, 1))
        return self.functions[first:last] + self.named.get("main", [])

    def references(self, function: Function) -> set[int]:
        """The addresses outside it that it branches to or loads from."""
        start, size_bytes, _ = function
        if start not in self._references:
            found = self.processor.references(self.read(start, size_bytes), start)
            self._references[start] = {address for address in found if not 0 <= address - start < size_bytes}
        return self._references[start]

    def leads_to_code(self, address: int) -> bool:
        return bool(self.read(address, 1)) or address in self._slots

    def is_out_of_sight(self, target: int | str) -> bool:
        """Another module's function, or code whose symbol is stripped."""
        return isinstance(target, str) or (not self.at(target) and bool(self.read(target, 1)))

    def reached_from(self, functions: Iterable[Function]) -> Iterator[int | str]:
        """What they lead to within a few calls, nearest first: addresses, and other modules' functions by name."""
        level: set[int | str] = {function.address for function in functions}
        reached = set(level)
        for _ in range(_MOST_CALL_DEPTH + 1):
            yield from level
            addresses = (address for address in level if isinstance(address, int))
            level = {self._slots.get(each, each) for at in addresses for each in self._references_at(at)} - reached
            reached |= level
        yield from level

    def _references_at(self, address: int) -> Iterable[int]:
        if function := self.at(address):
            return self.references(function) if function.address == address else ()
        return islice(self.processor.references(self.read(address, _PLT_ENTRY_BYTES), address), 1)

    @cached_property
    def _slots(self) -> dict[int, int | str]:
        """What the loader puts in each slot: the name of another module's function, or an address in this one."""
        symbols, names = self._elf.contents(b".dynsym"), self._elf.contents(b".dynstr")
        slots: dict[int, int | str] = {}
        for table in b".rela.dyn", b".rela.plt":
            for slot, info, addend in struct.iter_unpack("=QQq", self._elf.contents(table)):
                name, kind, section, value = _SYMBOL.unpack_from(symbols, (info >> 32) * _SYMBOL.size)
                if kind & 15 in (_STT_NOTYPE, STT_FUNC):
                    slots[slot] = os.fsdecode(c_string(names, name)) if name and not section else value + addend
        return slots


def _plain(name: str) -> str:
    return _DECORATION.sub("", name) if "." in name or "___rustc" in name else name
