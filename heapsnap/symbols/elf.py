"""The few parts of an ELF file that symbols need. The layouts are elf(5)'s 64-bit ones, in native byte order."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

PT_LOAD, PT_NOTE = 1, 4
SHT_NOTE, SHT_NOBITS = 7, 8
SHF_COMPRESSED, ELFCOMPRESS_ZLIB = 0x800, 1
STT_OBJECT, STT_FUNC, STT_TLS, STT_GNU_IFUNC = 1, 2, 6, 10
FUNCTIONS, VARIABLES, THREAD_LOCALS = (STT_FUNC, STT_GNU_IFUNC), (STT_OBJECT,), (STT_TLS,)
NT_GNU_BUILD_ID = 3
SHN_XINDEX = 0xFFFF
HEADER_LAYOUT, SECTION_LAYOUT = "=16sHHIQQQI6H", "=II4QIIQ8x"
_COMPRESSION_HEADER, _GNU_COMPRESSION_HEADER_BYTES = struct.Struct("=I4xQ8x"), 12


class DamagedError(ValueError):
    """The file is not the ELF file that it should be."""


class Symbol(NamedTuple):
    address: int  # of a thread-local, its offset in the module's block
    size_bytes: int
    strings: bytes
    name_offset: int

    @property
    def name(self) -> str:
        """Mangled, and without its version."""
        return os.fsdecode(c_string(self.strings, self.name_offset).partition(b"@")[0])


class Header(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    header_bytes: int
    segment_bytes: int
    segment_count: int
    section_bytes: int
    section_count: int
    names_index: int


class Section(NamedTuple):
    name_offset: int
    kind: int
    flags: int
    address: int
    offset: int
    size_bytes: int
    link: int
    info: int
    alignment: int


class Elf:
    """Reads pieces on demand. It never maps the file, as a rebuild that truncates a mapped file raises SIGBUS."""

    def __init__(self, read_at: Callable[[int, int], bytes], size_bytes: int) -> None:
        """`read_at` takes a size and an offset, as `os.pread` does."""
        self._read_at = read_at
        self.size_bytes = size_bytes
        self.header = Header._make(self._table(HEADER_LAYOUT, 0, 1)[0])
        if not self.header.identity.startswith(b"\x7fELF\2"):
            raise DamagedError
        # Type, offset, address, size in the file and alignment.
        self._segments = self._table("=I4xQQ8xQ8xQ", self.header.segments_at, self.header.segment_count)
        self._sections: list[Section] = []
        self.sections: dict[bytes, Section] = {}
        if self.header.sections_at:
            self._read_sections(self.header.sections_at, self.header.section_count, self.header.names_index)

    def _read_sections(self, offset: int, count: int, names_index: int) -> None:
        first = Section(*self._table(SECTION_LAYOUT, offset, 1)[0])  # has the numbers that are too large for the header
        self._sections = [Section(*row) for row in self._table(SECTION_LAYOUT, offset, count or first.size_bytes)]
        names = self._contents_at(first.link if names_index == SHN_XINDEX else names_index)
        self.sections = {c_string(names, s.name_offset): s for s in self._sections if s.kind != SHT_NOBITS}

    def read(self, offset: int, size_bytes: int) -> bytes:
        if offset + size_bytes > self.size_bytes or len(data := self._read_at(size_bytes, offset)) != size_bytes:
            raise DamagedError
        return data

    def _table(self, layout: str, offset: int, count: int) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout))))

    def _contents_at(self, index: int) -> bytes:
        if index >= len(self._sections):
            raise DamagedError
        return self.read(self._sections[index].offset, self._sections[index].size_bytes)

    def contents(self, name: bytes) -> bytes:
        """A section's bytes; none if there is no such section."""
        section = self.sections.get(name)
        return self.read(section.offset, section.size_bytes) if section else b""

    def dwarf(self, name: str) -> bytes:
        """The unpacked contents of .debug_NAME."""
        try:
            if packed := self.contents(f".zdebug_{name}".encode()):
                return zlib.decompress(packed[_GNU_COMPRESSION_HEADER_BYTES:])
            data = self.contents(section := f".debug_{name}".encode())
            return _unpack(data) if data and self.sections[section].flags & SHF_COMPRESSED else data
        except (struct.error, zlib.error, OverflowError, MemoryError) as error:
            raise DamagedError from error

    @property
    def has_dwarf(self) -> bool:
        return b".debug_info" in self.sections or b".zdebug_info" in self.sections

    @property
    def load_address(self) -> int:
        return next((address for kind, _, address, _, _ in self._segments if kind == PT_LOAD), 0)

    @property
    def build_id(self) -> bytes:
        # Segments of a separate debug file may point at nothing, and a fully stripped file has only segments.
        areas = [(s.offset, s.size_bytes, s.alignment) for s in self._sections if s.kind == SHT_NOTE] or [
            (offset, size, alignment) for kind, offset, _, size, alignment in self._segments if kind == PT_NOTE
        ]
        for offset, size, alignment in areas:
            notes, position, mask = self.read(offset, size), 0, 7 if alignment == 8 else 3
            while position + 12 <= size:
                name_size, value_size, kind = struct.unpack_from("=III", notes, position)
                value_at = (position + 12 + name_size + mask) & ~mask
                if kind == NT_GNU_BUILD_ID and notes[position + 12 : position + 12 + name_size] == b"GNU\0":
                    return notes[value_at : value_at + value_size]
                position = (value_at + value_size + mask) & ~mask
        return b""

    def symbols(self, kinds: tuple[int, ...]) -> list[Symbol]:
        """Those of these types that a symbol table defines."""
        table = self.sections.get(b".symtab") or self.sections.get(b".dynsym")
        if table is None:
            return []
        names = self._contents_at(table.link)
        return [
            Symbol(address, size, names, name)
            for name, info, section, address, size in self._table("=IBxHQQ", table.offset, table.size_bytes // 24)
            if size and section and info & 15 in kinds
        ]


def _unpack(section: bytes) -> bytes:
    (method, size_bytes), packed = _COMPRESSION_HEADER.unpack_from(section), section[_COMPRESSION_HEADER.size :]
    if method == ELFCOMPRESS_ZLIB:
        return zlib.decompress(packed, bufsize=size_bytes)
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(size_bytes)
    except zstandard.ZstdError as error:
        raise DamagedError from error


class ElfFile(Elf):
    def __init__(self, path: str, descriptor: int) -> None:
        self.path, self.descriptor = path, descriptor
        self.status = os.fstat(descriptor)
        super().__init__(lambda size, offset: os.pread(descriptor, size, offset), self.status.st_size)


@contextmanager
def open_elf(path: str) -> Iterator[ElfFile]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe in the file's place must not block
    try:
        yield ElfFile(path, descriptor)
    finally:
        os.close(descriptor)


def c_string(data: bytes, offset: int = 0) -> bytes:
    return data[offset : data.find(b"\0", offset)]
