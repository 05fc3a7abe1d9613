"""Gives a notebook's cells their numbers. IPython names their code by a hash, as if it were a file."""

from __future__ import annotations

import linecache
import sys
from typing import Any

from heapsnap.model import Frame


class CellNames:
    """A cell keeps its first name, even if the same text runs again under another number."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by IPython's name, for every file that was seen

    def rename(self, frames: list[Frame]) -> None:
        if compiler := _compiler():
            for file in {frame.file for frame in frames} - self._names.keys():
                self._names[file] = (compiler.format_code_name(file) or ("", file))[1]
            frames[:] = [frame._replace(file=self._names[frame.file]) for frame in frames]

    def source_line(self, name: str, line: int) -> str:
        """Also for other code that has no file. A magic's cell has two texts: its own, and the one-line call to it."""
        files = [file for file, its_name in self._names.items() if its_name == name] or [name]
        return next(filter(str.strip, (linecache.getline(file, line) for file in files if file in linecache.cache)), "")


def _compiler() -> Any:
    """None outside IPython 8 and later."""
    get_shell = getattr((sys.modules or {}).get("IPython"), "get_ipython", lambda: None)
    compiler = getattr(get_shell(), "compile", None)
    return compiler if hasattr(compiler, "format_code_name") else None
