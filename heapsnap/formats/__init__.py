"""Reads and writes profiles: one file for each format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from heapsnap.errors import HeapsnapError
from heapsnap.formats.signatures import HEAD_BYTES, Kind, kind_of

if TYPE_CHECKING:
    from heapsnap.model import Profile
    from heapsnap_ext.formats.frame_pool import FramePool

MAX_FILE_BYTES = 2 << 30


class MissingProfileError(HeapsnapError):
    """There is no file of that name."""


def load(path: str | os.PathLike[str]) -> Profile:
    """The profile in a .hs or massif.out file."""
    kind, data = read_file(path)
    return parse(kind, data, os.fspath(path))


def parse(kind: Kind, data: bytes, name: str, pool: FramePool | None = None) -> Profile:
    with enough_memory(name):
        if kind == "hs":
            from heapsnap.formats import hs

            return hs.read(data, name, pool)
        from heapsnap.formats import massif_import

        return massif_import.read(data, name)


@contextmanager
def enough_memory(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise HeapsnapError(f"There is not enough memory to read {name!r}.") from None


def read_file(path: str | os.PathLike[str]) -> tuple[Kind, bytes]:
    """A profile's format and bytes. Any other file is refused on its first bytes."""
    name = os.fspath(path)
    try:
        with enough_memory(name), open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
            kind = kind_of(head)
            if not head:
                raise HeapsnapError(f"{name!r} is empty; the profile was never written to it.")
            if kind == "other":
                if b"PK\3\4".startswith(head[:4]) and len(head) < 64:
                    raise HeapsnapError(f"{name!r} is cut short; copy it again.")
                raise HeapsnapError(f"{name!r} is neither a heapsnap profile nor a Massif file.")
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise HeapsnapError(f"{name!r} is larger than the {MAX_FILE_BYTES >> 30} GiB that heapsnap reads.")
            return kind, head + file.read()
    except FileNotFoundError:
        raise MissingProfileError(f"{name!r} does not exist; `heapsnap run PROGRAM` records a profile.") from None
    except OSError as error:
        raise HeapsnapError(f"Cannot read {name!r}: {str(error.strerror).lower()}.") from error
