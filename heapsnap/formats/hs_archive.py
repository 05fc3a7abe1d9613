"""The container of a .hs file: a zip archive of zstd-compressed members. docs/file-format.md describes it."""

from __future__ import annotations

import io
import json
import sys
import zipfile
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import zstandard

from heapsnap.errors import HeapsnapError
from heapsnap.formats.signatures import HS_FIRST_MEMBER
from heapsnap_ext.formats.columns import fill_parts, from_steps, to_steps

VERSION = 2
MAX_MEMBER_BYTES = 4 << 30
_CHUNK_ITEMS = 1 << 18
_TYPE_CODES = {"u32": "I", "steps": "I", "i64": "q"}  # by the end of a column's name
# Everything that zipfile, zstandard, json and the checks on their results raise for bytes that make no sense.
DAMAGE = (
    zipfile.BadZipFile,
    zstandard.ZstdError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    EOFError,
    RuntimeError,
)


def write_archive(file: BinaryIO, document: object, columns: dict[str, list[array[int]]]) -> None:
    """Each column is the concatenation of its parts."""
    compressor = zstandard.ZstdCompressor(level=3)  # lower levels are slower on columns that repeat
    # In memory first: zipfile seeks, which a pipe or a file in append mode would not honour.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_entry(HS_FIRST_MEMBER), json.dumps({"format": "heapsnap", "version": VERSION}))
        text = json.dumps(document, separators=(",", ":"))
        archive.writestr(_entry("profile.json.zst"), compressor.compress(text.encode()))
        for name, parts in columns.items():
            stream = compressor.compressobj(sum(len(part) * part.itemsize for part in parts))
            packed = [stream.compress(chunk) for chunk in _chunks(name, parts)]
            archive.writestr(_entry(f"{name}.zst"), b"".join([*packed, stream.flush()]))
    file.write(buffer.getbuffer())


def _chunks(name: str, parts: list[array[int]]) -> Iterator[memoryview]:
    previous = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK_ITEMS):
            chunk = part[start : start + _CHUNK_ITEMS]
            if name.endswith(".steps"):
                previous = to_steps(chunk, previous)
            if sys.byteorder == "big":
                chunk.byteswap()
            yield memoryview(chunk)


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


class Archive:
    """Raises HeapsnapError for a file that is cut, newer or too large, and one of DAMAGE for a damaged one."""

    def __init__(self, data: bytes, name: str) -> None:
        self._name = name
        if not zipfile.is_zipfile(io.BytesIO(data)):
            raise HeapsnapError(f"{name!r} is cut short; copy it again.")
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self.version = version = json.loads(self._stored(HS_FIRST_MEMBER))["version"]
        if type(version) is not int or version < 1:
            raise ValueError("it has no version")
        if version > VERSION:
            raise HeapsnapError(f"{name!r} is in format version {version}, from a newer heapsnap; upgrade to read it.")

    def document(self) -> Any:
        return json.loads(zstandard.ZstdDecompressor().decompress(self._frame("profile.json")))

    def column(self, name: str) -> array[int]:
        return self.parts(name)[0]

    def parts(self, name: str, lengths: Sequence[int] = ()) -> list[array[int]]:
        """A column cut into parts of these lengths, which must add up to it; by default into one."""
        frame, template = self._frame(name), array(_TYPE_CODES[name.rpartition(".")[2]])
        size_bytes = zstandard.frame_content_size(frame)
        lengths = lengths or [size_bytes // template.itemsize]
        if min(lengths) < 0 or sum(lengths) * template.itemsize != size_bytes:
            raise ValueError("a column has the wrong length")
        parts = fill_parts(zstandard.ZstdDecompressor().read_to_iter(frame), template, lengths)
        if sys.byteorder == "big":
            for part in parts:
                part.byteswap()
        if name.endswith(".steps"):
            from_steps(parts)
        return parts

    def _stored(self, member: str) -> bytes:
        if self._archive.getinfo(member).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a member is compressed twice")
        return self._archive.read(member)

    def _frame(self, member: str) -> bytes:
        frame = self._stored(f"{member}.zst")
        if zstandard.frame_content_size(frame) > MAX_MEMBER_BYTES:
            limit = f"{MAX_MEMBER_BYTES >> 30} GiB"
            raise HeapsnapError(f"{self._name!r} has a part that unpacks to more than the {limit} that heapsnap reads.")
        return frame
