"""One file that takes the state of ended processes, compressed, so that a run of many needs little room."""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import zstandard

if TYPE_CHECKING:
    from heapsnap_ext.state_file import StateCopy

_LENGTH_BYTES = 8


class Entry(NamedTuple):
    name: str  # of the state file
    last_seen_ns: int
    definitions: bytes | bytearray
    state: StateCopy


class Archive:
    def __init__(self, path: str) -> None:
        self._path = path
        self._size_bytes = 0  # of the whole entries that were written or read
        self._compressor = zstandard.ZstdCompressor(level=-1)

    def append(self, entry: Entry) -> bool:
        """False if there is no room."""
        data = self._compressor.compress(marshal.dumps(entry[:]))
        try:
            with open(self._path, "r+b") as file:
                file.truncate(self._size_bytes)
                file.seek(self._size_bytes)
                file.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        except OSError:
            return False
        self._size_bytes += _LENGTH_BYTES + len(data)
        return True

    def new_entries(self) -> Iterator[Entry]:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            file.seek(self._size_bytes)
            while (length := int.from_bytes(file.read(_LENGTH_BYTES))) and len(data := file.read(length)) == length:
                self._size_bytes = file.tell()
                yield Entry(*marshal.loads(zstandard.decompress(data)))
