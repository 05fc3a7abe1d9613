"""Reads source files: the lines of the user's own frames, so that a profile shows them anywhere, and names."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from types import CodeType

from heapsnap.analysis.code_kinds import is_user_code
from heapsnap.model import Frame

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
