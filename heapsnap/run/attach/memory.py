"""Another process's memory, and the symbols of the modules in it. Their files may be gone, so none is opened."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from typing import NamedTuple

from heapsnap.collect import proc

_PT_DYNAMIC, _PT_LOAD = 2, 1
_DT_STRTAB, _DT_SYMTAB, _DT_HASH, _DT_GNU_HASH = 5, 6, 4, 0x6FFFFEF5
_SYMBOL = struct.Struct("IBBHQQ")
_SEGMENT = struct.Struct("IIQQQQQQ")
_MOST_LINKS = 10_000  # of a hash chain


class Mapping(NamedTuple):
    start: int
    end: int
    is_code: bool
    offset: int
    path: str

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end


class Symbol(NamedTuple):
    address: int
    size_bytes: int

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.size_bytes


class Memory:
    """It stays bound to the program that the process ran at first: after an exec, every access fails."""

    def __init__(self, thread: int) -> None:
        self._file = open(f"/proc/{thread}/mem", "r+b", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def read(self, address: int, size_bytes: int) -> bytes:
        if not 0 <= address < 1 << 63 or len(data := os.pread(self._file.fileno(), size_bytes, address)) < size_bytes:
            raise ProcessLookupError
        return data

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._file.fileno(), data, address) < len(data):
            raise ProcessLookupError


def read_mappings(thread: int) -> list[Mapping]:
    mappings = []
    for line in proc.read(f"/proc/{thread}/maps").splitlines():
        span, rights, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split(b"-"))
        mappings.append(Mapping(start, end, b"x" in rights, int(offset, 16), os.fsdecode(b"".join(path))))
    return mappings


class Module:
    def __init__(self, memory: Memory, first: Mapping, code: list[Mapping]) -> None:
        self.path, self.start, self.code = first.path, first.start, code
        self._memory = memory
        (table_offset,), (count,) = memory.unpack("Q", self.start + 32), memory.unpack("H", self.start + 56)
        segments = list(_SEGMENT.iter_unpack(memory.read(self.start + table_offset, count * _SEGMENT.size)))
        self._bias = self.start - next(
            address - offset for kind, _, offset, address, *_ in segments if kind == _PT_LOAD
        )
        self._tables: dict[int, int] = {}
        for kind, _, _, address, _, size_bytes, *_ in segments:
            if kind == _PT_DYNAMIC:
                for tag, value in struct.iter_unpack("qQ", memory.read(self._bias + address, size_bytes)):
                    self._tables[tag] = value if value >= self.start else value + self._bias  # as the loader left it

    def holds_code(self, address: int) -> bool:
        return any(mapping.holds(address) for mapping in self.code)

    def find(self, name: str) -> Symbol | None:
        """What the module defines and exports under this name."""
        wanted = name.encode() + b"\0"
        with suppress(OSError, KeyError):
            for index in self._gnu_chain(name) if _DT_GNU_HASH in self._tables else self._sysv_chain(name):
                entry = self._memory.read(self._tables[_DT_SYMTAB] + index * _SYMBOL.size, _SYMBOL.size)
                name_offset, _, _, section, value, size_bytes = _SYMBOL.unpack(entry)
                if section and self._memory.read(self._tables[_DT_STRTAB] + name_offset, len(wanted)) == wanted:
                    return Symbol(self._bias + value, size_bytes)
        return None

    def _gnu_chain(self, name: str) -> list[int]:
        table, code = self._tables[_DT_GNU_HASH], 5381
        for letter in name.encode():
            code = (code * 33 + letter) & 0xFFFFFFFF
        bucket_count, first_index, filter_words = self._memory.unpack("3I", table)
        buckets = table + 16 + 8 * filter_words
        (index,) = self._memory.unpack("I", buckets + 4 * (code % (bucket_count or 1)))
        chain = [index] if index else []
        links = buckets + 4 * (bucket_count - first_index)
        while 0 < len(chain) < _MOST_LINKS and not self._memory.unpack("I", links + 4 * chain[-1])[0] & 1:
            chain.append(chain[-1] + 1)
        return chain

    def _sysv_chain(self, name: str) -> list[int]:
        table, code = self._tables[_DT_HASH], 0
        for letter in name.encode():
            code = (code << 4) + letter
            code = (code ^ (code >> 24 & 0xF0)) & 0x0FFFFFFF
        (bucket_count,) = self._memory.unpack("I", table)
        chain = [*self._memory.unpack("I", table + 8 + 4 * (code % (bucket_count or 1)))]
        while chain[-1] and len(chain) < _MOST_LINKS:
            chain += self._memory.unpack("I", table + 8 + 4 * (bucket_count + chain[-1]))
        return chain[:-1]


def read_modules(memory: Memory, mappings: list[Mapping]) -> list[Module]:
    firsts: dict[str, Mapping] = {}
    code: dict[Mapping, list[Mapping]] = {}
    for mapping in mappings:
        if mapping.path and not mapping.offset:
            firsts[mapping.path] = mapping
        if mapping.is_code and mapping.path in firsts:
            code.setdefault(firsts[mapping.path], []).append(mapping)
    modules = []
    for first, own_code in code.items():
        with suppress(OSError, StopIteration, struct.error):
            if memory.read(first.start, 5) == b"\x7fELF\x02":
                modules.append(Module(memory, first, own_code))
    return modules
