"""The user's symbol cache. It only ever saves time: whatever fails here counts as a miss.

An entry is a file of records, each with its size and CRC-32, so a damaged or half-written one is noticed.
"""

import os
import struct
import zlib
from contextlib import suppress

MAX_BYTES = 1 << 30
MAX_ENTRIES = 500
_HEADER = struct.Struct("<QI")


class Cache:
    def __init__(self) -> None:
        self._folder = _private_folder()

    def read(self, entry: str) -> list[bytes]:
        """The entry's records, oldest first."""
        if self._folder is None:
            return []
        path = f"{self._folder}/{entry}"
        records = []
        with suppress(OSError), open(path, "rb") as file:
            file_bytes = os.fstat(file.fileno()).st_size
            while header := file.read(_HEADER.size):
                size_bytes, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
                if not 0 < size_bytes <= file_bytes or zlib.crc32(record := file.read(size_bytes)) != checksum:
                    os.unlink(path)  # records appended after the damage could never be read
                    break
                records.append(record)
            else:
                os.utime(path)  # the entries unused for longest go first
        return records

    def append(self, entry: str, record: bytes) -> None:
        if self._folder is not None:
            with suppress(OSError):
                if _write(f"{self._folder}/{entry}", record):
                    _trim(self._folder)

    def newest(self, prefix: str, suffix: str) -> str:
        """Of the entries with such names, the one that was used last; empty if there is none."""
        if self._folder is not None:
            with suppress(OSError):
                names = (entry.name for entry in _newest_first(self._folder))
                return next((name for name in names if name.startswith(prefix) and name.endswith(suffix)), "")
        return ""


def _private_folder() -> str | None:
    """Entries name the user's code and are trusted when read, so nobody else may read or write them."""
    home = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(home):
        home = os.path.expanduser("~/.cache")
    folder = f"{home}/heapsnap/symbols"
    with suppress(OSError):
        # Under sudo the home may be another user's, who could not remove what root leaves there.
        if os.path.isabs(home) and _is_ours_to_write(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
            status = os.stat(folder)
            if status.st_uid == os.geteuid() and not status.st_mode & 0o077:
                return folder
    return None


def _is_ours_to_write(path: str) -> bool:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.stat(path).st_uid in (os.geteuid(), 0)


def _write(path: str, record: bytes) -> bool:
    """Appends in one system call, so that concurrent writers do not interleave. True if the file is new."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        is_new = os.fstat(descriptor).st_size == 0
        os.writev(descriptor, [_HEADER.pack(len(record), zlib.crc32(record)), record])
        return is_new
    finally:
        os.close(descriptor)


def _newest_first(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return sorted(scan, key=lambda entry: entry.stat().st_mtime_ns, reverse=True)


def _trim(folder: str) -> None:
    total_bytes = 0
    for count, entry in enumerate(_newest_first(folder), 1):
        total_bytes += entry.stat().st_size
        if count > MAX_ENTRIES or total_bytes > MAX_BYTES:
            os.unlink(entry.path)
