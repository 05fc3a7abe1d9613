"""Reads source files: the lines of the user's own frames, so that a profile shows them anywhere, and names."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress, count
from types import CodeType

from heapsnap.analysis.code_kinds import is_user_code
from heapsnap.analysis.privacy import mask_code, shareable
from heapsnap.model import Frame, Profile, Usage
from heapsnap.model.measures import MEASURES
from heapsnap_ext.model.call_tree import bytes_below_frames

_MOST_FILE_BYTES = 16 << 20
_MOST_LINE_CHARACTERS, _MOST_MASKED_CHARACTERS = 200, 1000
# Reports show no line with less than this share of a figure, unless it has this many bytes.
_SHOWN_SHARE, _SHOWN_BYTES = 0.001, 64 << 10


def with_sources(
    profile: Profile, *, keeps_source: bool = True, line_without_file: Callable[[str, int], str] | None = None
) -> Profile:
    """A profile that was just recorded, with the user's lines that reports would show, and with no secrets.

    `line_without_file` gives the text of a line whose file cannot be read, as that of a notebook's cell.
    """
    by_file: defaultdict[str, list[Frame]] = defaultdict(list)
    for frame in _shown_frames(profile) if keeps_source else ():
        if frame.line and is_user_code(frame):
            by_file[frame.file].append(frame)
    sources = {}
    for file, frames in by_file.items():
        path = os.path.join(profile.directory, file)
        if _was_edited_since(path, profile.started_unix_ns):
            continue
        lines = _read_lines(path)
        for number in {frame.line for frame in frames}:
            if number <= len(lines):
                text = lines[number - 1].decode("utf-8-sig", "replace")
            else:
                text = line_without_file(file, number) if line_without_file else ""
            if text := text.strip()[:_MOST_MASKED_CHARACTERS]:
                sources[file, number] = mask_code(text)[:_MOST_LINE_CHARACTERS]
    return replace(shareable(profile, keeps_source=keeps_source), sources=sources)


def _shown_frames(profile: Profile) -> list[Frame]:
    """Those that have a share of some figure, with what they called."""
    stacks, shown = profile.stacks, set[int]()
    for usage, least_bytes in _figures(profile):
        sums = bytes_below_frames(stacks.parents, stacks.frame_ids, len(stacks.frames), usage)
        needed_bytes = float(max(min(least_bytes, _SHOWN_BYTES), 1))
        shown.update(compress(count(), map(needed_bytes.__le__, sums)))
    return [stacks.frames[frame_id] for frame_id in sorted(shown) if frame_id < len(stacks.frames)]


def _figures(profile: Profile) -> Iterator[tuple[Usage, float]]:
    """Each with the bytes that a line needs in it."""
    processes = profile.processes
    # A line has allocated at least what it holds in any snapshot.
    allocated = Usage.sum(process.allocated or process.peak.usage for process in processes)
    yield allocated, _SHOWN_SHARE * profile.largest.peak.heap_bytes
    others = [[process.end.usage for process in processes]]
    for key in {measure.key for measure in MEASURES.values() if measure.when != "run"}:
        others.append([process.measures[key] for process in processes if key in process.measures])
    for usage in filter(None, map(Usage.sum, others)):
        yield usage, _SHOWN_SHARE * usage.total_bytes
    rows = [(site.stack, site.peak_reserved_bytes, 1) for process in processes for site in process.mapped]
    rows += [(failure.stack, _SHOWN_BYTES, 1) for process in processes for failure in process.failures]
    if rows:
        yield Usage.from_rows(rows), _SHOWN_BYTES


def _was_edited_since(path: str, unix_ns: int) -> bool:
    """Then its lines may have moved. A time in the future says only that a file server's clock is ahead."""
    with suppress(OSError, ValueError):
        return unix_ns < os.stat(path).st_mtime_ns <= time.time_ns()
    return False


def functions_by_line(file: str) -> dict[int, str]:
    """Qualified names, which tracemalloc does not keep. A line in several functions goes to the outermost."""
    import linecache
    import warnings

    names: dict[int, str] = {}
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        codes = [compile("".join(linecache.getlines(file)), file, "exec", dont_inherit=True)]
        for code in codes:
            for _, _, line in code.co_lines():
                names.setdefault(line or 0, code.co_qualname)
            codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names


def functions_by_indentation(path: str) -> dict[int, str]:
    """Qualified names by line, for a Python file whose syntax is newer than this interpreter's."""
    import tokenize

    names: dict[int, str] = {}
    scopes = [(-1, "<module>", "")]  # the column of its header, its name, and what its members' names begin with
    statement: list[tokenize.TokenInfo] = []
    with suppress(SyntaxError, ValueError, tokenize.TokenError):
        for token in tokenize.tokenize((line + b"\n" for line in _read_lines(path)).__next__):
            if token.type == tokenize.NEWLINE and statement:
                first_line, column = statement[0].start
                scopes = [scope for scope in scopes if scope[0] < column]
                names.update(dict.fromkeys(range(first_line, token.end[0] + 1), scopes[-1][1]))
                words = [part.string for part in statement[:3] if part.string != "async"]
                if words[0] in ("def", "class") and len(words) > 1:
                    name = scopes[-1][2] + words[1]
                    scopes.append((column, name, name + (".<locals>." if words[0] == "def" else ".")))
                statement = []
            elif token.string.strip() and token.type not in (tokenize.COMMENT, tokenize.ENCODING):
                statement.append(token)
    return names


def _read_lines(path: str) -> list[bytes]:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and 0 < os.path.getsize(path) <= _MOST_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read().splitlines()
    return []
