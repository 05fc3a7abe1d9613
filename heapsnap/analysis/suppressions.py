"""Leaves out the lost blocks that a file of LeakSanitizer's suppressions names."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from heapsnap.errors import HeapsnapError
from heapsnap.model import StackTable, Usage
from heapsnap.text import printable
from heapsnap_ext.analysis.attribution import strongest_frames


def read_suppressions(path: str) -> list[str]:
    """The patterns of its `leak:PATTERN` lines, as fnmatch takes them."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = [line.strip() for line in file]
    except OSError as error:
        raise HeapsnapError(f"Cannot read {path!r}: {str(error.strerror).lower()}.") from error
    patterns = []
    for number, line in enumerate(lines, 1):
        kind, _, pattern = map(str.strip, line.partition(":"))
        if kind.lower() == "leak" and pattern:
            patterns.append(_as_glob(pattern))
        elif line and not line.startswith("#"):
            raise HeapsnapError(f"Line {number} of {path!r} is '{printable(line[:60])}'; write it like leak:NAME.")
    return patterns


def _as_glob(pattern: str) -> str:
    """It matches any part of a name, unless ^ or $ ties it to an end. Only * is a wildcard."""
    pattern = pattern.replace("[", "[[]").replace("?", "[?]")
    pattern = pattern[1:] if pattern.startswith("^") else f"*{pattern}"
    return pattern[:-1] if pattern.endswith("$") else f"{pattern}*"


def without_suppressed(stacks: StackTable, usage: Usage, patterns: Sequence[str]) -> Usage:
    """A pattern may match the function, the file or the module of any frame in a stack."""
    names = {name for frame in stacks.frames for name in (frame.function, frame.file, frame.module) if name}
    matching = {name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)}
    marks = bytes([*(not matching.isdisjoint((each.function, each.file, each.module)) for each in stacks.frames), 0])
    found = strongest_frames(stacks.parents, stacks.frame_ids, marks, len(stacks.frames))
    return Usage.from_rows(row for row in usage if not marks[found[row[0]]])
