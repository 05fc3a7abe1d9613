"""One place in a program's code."""

from enum import IntEnum
from typing import NamedTuple


class FrameKind(IntEnum):
    NATIVE = 0
    INLINED = 1  # native, and inlined into the frame that calls it
    PYTHON = 2
    IMPORT = 3  # stands for the import machinery's frames of one import
    MARKER = 4  # not code: says why the stack has no more callers


class Frame(NamedTuple):
    """Text comes from the program: it may hold any character, and invalid bytes as surrogate escapes."""

    function: str  # demangled or qualified; empty in stripped code
    file: str = ""
    line: int = 0
    module: str = ""  # the executable's or library's path
    address: int = 0  # of the call's last byte, as the module's file numbers it
    kind: FrameKind = FrameKind.NATIVE

    @property
    def name(self) -> str:
        """The function, or else the module and offset."""
        return self.function or f"{self.module.rpartition('/')[2] or '???'}+{self.address:#x}"

    @property
    def location(self) -> str:
        """The file and line, or else the module."""
        return f"{self.file}:{self.line}" if self.file else self.module

    def __str__(self) -> str:
        return f"{self.name} ({self.location})" if self.location else self.name


CUT_FRAME = Frame("[stack cut]", kind=FrameKind.MARKER)
UNKNOWN_FRAME = Frame("[unknown]", kind=FrameKind.MARKER)
INTERPRETER_FRAME = Frame("<interpreter>", kind=FrameKind.MARKER)  # Python's own work, as at start-up
IMPORT_FRAME = Frame("<import>", kind=FrameKind.IMPORT)
