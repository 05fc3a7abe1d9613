"""Finds a module's separate debug file, in the places where GDB looks."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from heapsnap.symbols.elf import DamagedError, ElfFile, c_string, open_elf

SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"


@contextmanager
def open_debug_file(path: str, elf: ElfFile) -> Iterator[ElfFile]:
    """The file that best describes the module `elf` at `path`: a separate one, or else the module's own."""
    found = None if elf.has_dwarf else next((other for other in _candidates(path, elf) if _belongs(other, elf)), None)
    if found is None:
        yield elf
    else:
        with open_elf(found) as debug:
            yield debug


def _candidates(path: str, elf: ElfFile) -> Iterator[str]:
    roots = [*filter(None, os.environ.get("HEAPSNAP_DEBUG_DIRS", "").split(":")), SYSTEM_DEBUG_FOLDER]
    if digits := elf.build_id.hex():
        yield from (f"{root}/.build-id/{digits[:2]}/{digits[2:]}.debug" for root in roots)
    if name := os.fsdecode(c_string(elf.contents(b".gnu_debuglink"))):
        for folder in dict.fromkeys([os.path.dirname(os.path.realpath(path)), os.path.dirname(os.path.abspath(path))]):
            yield f"{folder}/{name}"
            yield f"{folder}/.debug/{name}"
            yield from (f"{root}{folder}/{name}" for root in roots)


def _belongs(path: str, elf: ElfFile) -> bool:
    """A debug file left over from another build would give wrong names."""
    with suppress(OSError, DamagedError), open_elf(path) as debug:
        if os.path.samestat(debug.status, elf.status):
            return False
        if elf.build_id:
            return debug.build_id == elf.build_id
        checksum = 0
        while chunk := os.read(debug.descriptor, 1 << 20):
            checksum = zlib.crc32(chunk, checksum)
        return elf.contents(b".gnu_debuglink").endswith(checksum.to_bytes(4, sys.byteorder))
    return False
