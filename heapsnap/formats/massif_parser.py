"""Parses the text of a massif.out file, as Valgrind and heaptrack's converter write it."""

from __future__ import annotations

import re

from heapsnap.analysis.outline import Outline
from heapsnap.errors import HeapsnapError
from heapsnap.formats.massif import MassifFile, MassifSnapshot, TreeKind
from heapsnap.model.profile import TimeUnit
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap_ext.formats.massif_trees import TreeError, TreeParser

_SKIP = rb"(?:\s++|#[^\n]*+)*+"  # blank lines and comments
_NUMBER = r"(\d{1,18})"
_FIELDS = {
    "snapshot=N": f"snapshot={_NUMBER}",
    "time=N": r"time=(\d{1,18}|\d{1,12}\.\d{1,18}|\d(?:\.\d{1,18})?e[-+]0\d)",
    "mem_heap_B=BYTES": f"mem_heap_B={_NUMBER}",
    "mem_heap_extra_B=BYTES": f"mem_heap_extra_B={_NUMBER}",
    "mem_stacks_B=BYTES": f"mem_stacks_B={_NUMBER}",
    "heap_tree=empty|detailed|peak": "heap_tree=(empty|detailed|peak)",
}
_FIELD_LINES = {name: field.encode() + rb"[ \t]*(?:#[^\n]*)?\n" for name, field in _FIELDS.items()}
_SNAPSHOT = re.compile(_SKIP + _SKIP.join(_FIELD_LINES.values()), re.IGNORECASE)
# Valgrind writes a command's line breaks as they are, so it runs up to the time unit.
_HEADER = re.compile(
    _SKIP + rb"((?:desc:[^\n]*+\n" + _SKIP + rb")*+)cmd:[ \t]*+(.*?)\n[ \t]*time_unit:[ \t]*(\S*)[^\n]*\n",
    re.IGNORECASE | re.DOTALL,
)
_WHOLE_LAST_LINE = rb"(?i)(?:heap_tree=empty|time_unit: \w+|\s*n\d+: \d+ .*(?:[)?]|etc\.))[ \t]*"
_TIME_UNITS: dict[bytes, TimeUnit] = {b"i": "i", b"b": "B", b"ms": "ms", b"s": "ms"}
_KINDS: dict[bytes, TreeKind] = {b"empty": "empty", b"detailed": "detailed", b"peak": "peak"}


def parse(data: bytes, name: str) -> MassifFile:
    """A cut file gives its whole snapshots."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    last_line = data[data.rfind(b"\n") + 1 :]
    is_cut = bool(last_line.strip()) and not re.fullmatch(_WHOLE_LAST_LINE, last_line)
    if last_line:
        data = (data.removesuffix(last_line) if is_cut else data) + b"\n"
    return _Parser(data, name, is_cut).parse()


class _Parser:
    def __init__(self, data: bytes, name: str, is_cut: bool) -> None:
        self.data, self.name, self.is_cut = data, name, is_cut
        self.offset = 0

    def parse(self) -> MassifFile:
        # Some versions of heaptrack put the header last.
        header_is_last = bool(re.match(_SKIP + b"snapshot=", self.data, re.IGNORECASE))
        header = None if header_is_last else self.header()
        in_seconds = header is None or header[3].lower() == b"s"
        snapshots = self.snapshots(in_seconds) if header or header_is_last else []
        if not snapshots:
            raise HeapsnapError(f"{self.name!r} is cut short before its first whole snapshot; copy it again.")
        if header_is_last and not self.is_cut:
            header = self.header()
            if header and header[3].lower() != b"s":
                raise self.malformed(header.start(1), "the header must come before the snapshots")
        if not self.is_cut:
            self.check_end()
        if header is None:
            return MassifFile([b" heaptrack"], b"", "ms", snapshots, is_cut=True)
        descriptions = re.findall(rb"(?im)^[ \t]*desc:(.*)", header[1])
        command = re.sub(rb"\n[ \t]*(?:#[^\n]*)?(?=\n|\Z)", b"", header[2])
        return MassifFile(descriptions, command, _TIME_UNITS[header[3].lower()], snapshots, self.is_cut)

    def header(self) -> re.Match[bytes] | None:
        """None if the file ends within it."""
        header = _HEADER.match(self.data, self.offset)
        if header is None:
            offset = self.skip(_SKIP + rb"(?:desc:[^\n]*+\n" + _SKIP + b")*+", self.offset)
            after_command = self.skip(rb"(?:cmd:[^\n]*+\n" + _SKIP + b")?", offset)
            if after_command < len(self.data):
                raise self.malformed(after_command, f"expected `{'time_unit' if after_command > offset else 'cmd'}:`")
            self.is_cut = True
        elif header[3].lower() not in _TIME_UNITS:
            raise self.malformed(header.start(3), "the time unit is not i, ms, B or s")
        else:
            self.offset = header.end()
        return header

    def snapshots(self, in_seconds: bool) -> list[MassifSnapshot]:
        # Only heaptrack writes seconds, and it counts children that it then leaves out.
        trees = TreeParser(self.data, not in_seconds, MAX_DEPTH)
        snapshots: list[MassifSnapshot] = []
        while match := _SNAPSHOT.match(self.data, self.offset):
            number, time, heap_bytes, extra_bytes, stack_bytes, kind_text = match.groups()
            kind, tree, offset = _KINDS[kind_text.lower()], None, match.end()
            if not in_seconds and not time.isdigit():
                raise self.malformed(match.start(2), "the time is not a whole number")
            if kind != "empty":
                try:
                    offset, child_counts, sizes, label_ids = trees.parse(offset)
                except TreeError as error:
                    raise self.malformed(*error.args) from None
                except EOFError:
                    self.is_cut = True
                    return snapshots
                if sizes[0] > int(heap_bytes) + int(extra_bytes) + int(stack_bytes):
                    raise self.malformed(match.end(), "the tree holds more bytes than its snapshot")
                if in_seconds and self.is_cut and offset == len(self.data):
                    return snapshots
                tree = Outline(child_counts, sizes, label_ids, trees.labels)
            time = round(min(float(time), 1e12) * 1000) if in_seconds else int(time)
            snapshots.append(
                MassifSnapshot(int(number), time, int(heap_bytes), int(extra_bytes), int(stack_bytes), kind, tree)
            )
            self.offset = offset
        if not re.compile(_SKIP + b"(?:desc|cmd):", re.IGNORECASE).match(self.data, self.offset):
            self.check_end()
        return snapshots

    def check_end(self) -> None:
        """What is left may only be the start of a snapshot that was cut."""
        offset = self.skip(_SKIP, self.offset)
        if offset == len(self.data):
            self.is_cut |= self.data[-64:].rstrip().endswith(b"#-----------")
            return
        for name, line in _FIELD_LINES.items():
            following = self.skip(b"(?:" + line + _SKIP + b")?", offset)
            if following == offset:
                raise self.malformed(offset, f"expected `{name}`")
            if following == len(self.data):
                self.is_cut = True
                return
            offset = following
        raise self.malformed(self.offset, "the header must come before the snapshots")

    def skip(self, optional: bytes, offset: int) -> int:
        match = re.compile(optional, re.IGNORECASE).match(self.data, offset)
        return match.end() if match else offset

    def malformed(self, offset: int, reason: str) -> HeapsnapError:
        line = self.data.count(b"\n", 0, offset) + 1
        return HeapsnapError(f"{self.name!r} is malformed at line {line}: {reason}.")
