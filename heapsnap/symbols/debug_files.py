"""Finds a module's separate debug file, and the one that dwz shares between modules, in the places where GDB looks."""

import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from typing import NamedTuple

from heapsnap.symbols.elf import DamagedError, Elf, ElfFile, c_string, open_elf

SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"

Search = Callable[[bytes], Iterable[str]]  # the paths at which a file with this build id may be


class SharedLink(NamedTuple):
    path: str
    identity: bytes


def installed_debug_files(build_id: bytes) -> Iterator[str]:
    if digits := build_id.hex():
        yield from (f"{root}/.build-id/{digits[:2]}/{digits[2:]}.debug" for root in _roots())


@contextmanager
def open_debug_file(elf: ElfFile, search: Search = installed_debug_files) -> Iterator[ElfFile]:
    """The file that best describes the module: a separate one, or else the module's own."""
    candidates = () if elf.has_dwarf else chain(search(elf.build_id), _linked_files(elf))
    if found := next((path for path in candidates if _belongs(path, elf)), None):
        with open_elf(found) as debug:
            yield debug
    else:
        yield elf


def shared_file_link(debug: Elf) -> SharedLink | None:
    """GNU's link ends with a build id. DWARF 5's has three bytes first, and ends with a checksum after its length."""
    if link := debug.contents(b".gnu_debugaltlink"):
        path, _, identity = link.partition(b"\0")
        return SharedLink(os.fsdecode(path), identity)
    path, _, checksum = debug.dwarf("sup")[3:].partition(b"\0")
    return SharedLink(os.fsdecode(path), checksum[1:]) if checksum else None


def open_shared_file(debug: ElfFile, link: SharedLink, search: Search) -> AbstractContextManager[ElfFile]:
    folder = os.path.dirname(os.path.realpath(debug.path))
    near = [os.path.join(folder, link.path), os.path.join(folder, os.path.basename(link.path))]
    moved = [root + link.path.removeprefix(SYSTEM_DEBUG_FOLDER) for root in _roots()]
    for path in chain(near, moved, search(link.identity)):
        with suppress(OSError, DamagedError), open_elf(path) as file:
            own_link = shared_file_link(file)
            if (own_link.identity if own_link and not own_link.path else file.build_id) == link.identity:
                return open_elf(path)
    raise FileNotFoundError


def _roots() -> list[str]:
    return [*filter(None, os.environ.get("HEAPSNAP_DEBUG_DIRS", "").split(":")), SYSTEM_DEBUG_FOLDER]


def _linked_files(elf: ElfFile) -> Iterator[str]:
    if name := os.fsdecode(c_string(elf.contents(b".gnu_debuglink"))):
        for folder in dict.fromkeys(map(os.path.dirname, [os.path.realpath(elf.path), os.path.abspath(elf.path)])):
            yield f"{folder}/{name}"
            yield f"{folder}/.debug/{name}"
            yield from (f"{root}{folder}/{name}" for root in _roots())


def _belongs(path: str, elf: ElfFile) -> bool:
    """A debug file left over from another build would give wrong names."""
    with suppress(OSError, DamagedError), open_elf(path) as debug:
        if os.path.samestat(debug.status, elf.status) or not (debug.has_dwarf or b".symtab" in debug.sections):
            return False
        if elf.build_id:
            return debug.build_id == elf.build_id
        checksum = 0
        while chunk := os.read(debug.descriptor, 1 << 20):
            checksum = zlib.crc32(chunk, checksum)
        return elf.contents(b".gnu_debuglink").endswith(checksum.to_bytes(4, sys.byteorder))
    return False
