"""The container of a .hs file: a zip archive of zstd-compressed members. docs/file-format.md describes it."""

from __future__ import annotations

import io
import json
import sys
import zipfile
from array import array
from typing import Any, BinaryIO

import zstandard

from heapsnap.errors import HeapsnapError
from heapsnap.formats.signatures import HS_FIRST_MEMBER
from heapsnap_ext.columns import from_steps, to_steps

VERSION = 1
MAX_MEMBER_BYTES = 4 << 30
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
    compress = zstandard.ZstdCompressor(level=1).compress
    # In memory first: zipfile seeks, which a pipe or a file in append mode would not honour.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_entry(HS_FIRST_MEMBER), json.dumps({"format": "heapsnap", "version": VERSION}))
        archive.writestr(_entry("profile.json.zst"), compress(json.dumps(document, separators=(",", ":")).encode()))
        for name, parts in columns.items():
            column = array(_TYPE_CODES[name.rpartition(".")[2]])
            for part in parts:
                column += part
            if name.endswith(".steps"):
                to_steps(column)
            if sys.byteorder == "big":
                column.byteswap()
            archive.writestr(_entry(f"{name}.zst"), compress(memoryview(column).cast("B")))
    file.write(buffer.getbuffer())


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
        version = json.loads(self._stored(HS_FIRST_MEMBER))["version"]
        if type(version) is not int or version < 1:
            raise ValueError("it has no version")
        if version > VERSION:
            raise HeapsnapError(f"{name!r} is in format version {version}, from a newer heapsnap; upgrade to read it.")

    def document(self) -> Any:
        return json.loads(self._decompressed("profile.json"))

    def column(self, name: str) -> array[int]:
        column = array(_TYPE_CODES[name.rpartition(".")[2]], self._decompressed(name))
        if sys.byteorder == "big":
            column.byteswap()
        if name.endswith(".steps"):
            from_steps(column)
        return column

    def _stored(self, member: str) -> bytes:
        if self._archive.getinfo(member).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a member is compressed twice")
        return self._archive.read(member)

    def _decompressed(self, member: str) -> bytes:
        frame = self._stored(f"{member}.zst")
        if zstandard.frame_content_size(frame) > MAX_MEMBER_BYTES:
            limit = f"{MAX_MEMBER_BYTES >> 30} GiB"
            raise HeapsnapError(f"{self._name!r} has a part that unpacks to more than the {limit} that heapsnap reads.")
        return zstandard.ZstdDecompressor().decompress(frame)
