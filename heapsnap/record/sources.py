"""Copies the source lines of the user's own frames, so that a profile shows them anywhere."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from heapsnap.model import Frame
from heapsnap.model.origin import is_user_code

_MOST_FILE_BYTES = 16 << 20
_MOST_LINE_CHARACTERS = 200


def source_lines(frames: Iterable[Frame], directory: str) -> dict[tuple[str, int], str]:
    by_file: defaultdict[str, list[Frame]] = defaultdict(list)
    for frame in frames:
        if frame.line:
            by_file[frame.file].append(frame)
    sources = {}
    for file, members in by_file.items():
        if is_user_code(members[0]) or is_user_code(members[-1]):
            lines = _read_lines(os.path.join(directory, file))
            for number in {frame.line for frame in members if frame.line <= len(lines)}:
                text = lines[number - 1].decode("utf-8-sig", "replace").strip()
                sources[file, number] = text[:_MOST_LINE_CHARACTERS]
    return sources


def _read_lines(path: str) -> list[bytes]:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and 0 < os.path.getsize(path) <= _MOST_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read().splitlines()
    return []
