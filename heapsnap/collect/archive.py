"""One file that takes the state of ended processes, compressed, so that a run of many needs little room."""

from __future__ import annotations

import marshal
import os
import struct
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from heapsnap_ext.collect.state_file import StateCopy

if TYPE_CHECKING:
    from zstandard import ZstdCompressor

_LENGTH_BYTES = 8
_HEAD = struct.Struct("2Q")  # an Omitted
_FRAME_START = b"\x28\xb5\x2f\xfd"  # of Zstandard's format; each entry is its length and then one frame


class Entry(NamedTuple):
    name: str  # of the state file
    last_seen_ns: int
    definitions: bytes | bytearray
    state: StateCopy


class Omitted(NamedTuple):
    """The processes that had to make room."""

    processes: int = 0
    highest_peak_bytes: int = 0


class Archive:
    def __init__(self, path: str) -> None:
        self._path = path
        self._compressor: ZstdCompressor | None = None
        # These cover the whole entries that were written or read.
        self.omitted = Omitted()
        self.size_bytes = _HEAD.size
        self.sizes_bytes: dict[str, int] = {}  # by name, in the file's order
        self.damaged_names: set[str] = set()  # made up, for the stretches that could not be read

    def append(self, entry: Entry) -> bool:
        """False if there is no room."""
        if not self._compressor:
            import zstandard

            self._compressor = zstandard.ZstdCompressor(level=-1, write_checksum=True)
        data = self._compressor.compress(marshal.dumps((*entry[:-1], tuple(entry.state))))
        try:
            with open(self._path, "r+b") as file:
                file.truncate(self.size_bytes)
                file.seek(self.size_bytes)
                file.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        except OSError:
            return False
        self._count(entry.name, _LENGTH_BYTES + len(data))
        return True

    def _count(self, name: str, size_bytes: int) -> None:
        self.sizes_bytes[name] = size_bytes
        self.size_bytes += size_bytes

    def omit(self, names: Set[str], omitted: Omitted) -> bool:
        """Replaces the file with one that lacks these entries. False if there is no room."""
        new_path = f"{self._path}.{os.urandom(8).hex()}"
        try:
            with open(self._path, "rb") as old, open(new_path, "xb") as new:
                os.fchmod(new.fileno(), 0o600)
                old.seek(_HEAD.size)
                new.write(_HEAD.pack(*omitted))
                for name, size_bytes in self.sizes_bytes.items():
                    data = old.read(size_bytes)
                    new.write(b"" if name in names else data)
            os.replace(new_path, self._path)
        except OSError:
            with suppress(OSError):
                os.unlink(new_path)
            return False
        self.omitted = omitted
        self.size_bytes -= sum(self.sizes_bytes.pop(name, 0) for name in names)
        return True

    def new_entries(self) -> Iterator[Entry]:
        """All of them again, if the file has been replaced."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            omitted = Omitted(*_HEAD.unpack(file.read(_HEAD.size).ljust(_HEAD.size, b"\0")))
            if omitted != self.omitted:
                self.omitted, self.size_bytes, self.sizes_bytes = omitted, _HEAD.size, {}
            file.seek(self.size_bytes)
            while len(length := file.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
                size_bytes = _LENGTH_BYTES + int.from_bytes(length)
                is_whole = self.size_bytes + size_bytes <= os.fstat(file.fileno()).st_size
                if is_whole and (entry := _decode(file.read(size_bytes - _LENGTH_BYTES))):
                    self._count(entry.name, size_bytes)
                    yield entry
                elif not self._skip_damage(file, is_whole):
                    break

    def _skip_damage(self, file: BinaryIO, is_whole: bool) -> bool:
        """Goes on to the next entry. False for a last one that is being written, whose state file is still there."""
        file.seek(self.size_bytes)
        rest = file.read()
        next_frame = rest.find(_FRAME_START, _LENGTH_BYTES + 1)
        is_being_written = not is_whole and _FRAME_START.startswith(rest[_LENGTH_BYTES:][: len(_FRAME_START)])
        if next_frame < 0 and is_being_written:
            return False
        self.damaged_names.add(name := f"damaged at {self.size_bytes}")
        self._count(name, len(rest) if next_frame < 0 else next_frame - _LENGTH_BYTES)
        file.seek(self.size_bytes)
        return True


def _decode(frame: bytes) -> Entry | None:
    import zstandard

    with suppress(zstandard.ZstdError, EOFError, ValueError, TypeError):
        name, last_seen_ns, definitions, state = marshal.loads(
            zstandard.ZstdDecompressor().decompressobj().decompress(frame)
        )
        return Entry(name, last_seen_ns, definitions, StateCopy(*state))
    return None
