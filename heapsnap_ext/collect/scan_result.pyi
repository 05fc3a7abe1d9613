from array import array
from enum import IntEnum, auto
from typing import NamedTuple

from heapsnap.model import StackTable, Usage

# The enumerations of core/holders/result.h.
class Reason(IntEnum):
    AT_END = auto()
    GROWN = auto()
    ASKED = auto()

class Outcome(IntEnum):
    FAILED = auto()
    WHOLE = auto()
    UNREADABLE = auto()
    TOO_LARGE = auto()
    NO_COPY = auto()
    NO_MEMORY = auto()
    NO_PROC = auto()

class Step(IntEnum):
    MODULE = auto()
    FUNCTION = auto()
    LIBRARY = auto()
    INTERPRETER = auto()
    THREAD = auto()
    THREAD_DATA = auto()
    OTHER_MEMORY = auto()
    OLDER_MEMORY = auto()
    GARBAGE = auto()
    UNREACHED = auto()
    VARIABLE = auto()
    THREAD_LOCAL = auto()
    BLOCK = auto()
    ITEM = auto()
    GLOBAL = auto()
    ATTRIBUTE = auto()
    MEMBER = auto()
    LOCAL = auto()
    CLOSURE = auto()

# What a row may have in the place of one of the core's stacks.
SMALL_STACKS: int
OLDER_STACK: int

class Path(NamedTuple):
    parent: int
    step: int
    place: int
    name: str
    type: str
    blocks: int
    size_bytes: int
    shared_bytes: int
    shared_with: int

class Row(NamedTuple):
    path: int
    type: str
    stack: int
    blocks: int
    size_bytes: int

class Scan:
    reason: int
    outcome: int
    clock_ns: int
    heap_bytes: int
    def __init__(self, data: bytes) -> None:
        """Raises DamagedStateError, as the methods do."""

    def paths(self) -> list[Path]:
        """The first is empty."""

    def check_rows(self, stack_count: int) -> None:
        """It comes before the rest. The core has so many stacks."""

    def least_of_largest(self, count: int) -> int:
        """A size that at most so many rows reach. A row of one of the core's stacks is minor if it is smaller."""

    def rows(self, least_bytes: int) -> list[Row]:
        """Those that are not minor."""

    def minor_rows(
        self, least_bytes: int, nodes: array[int], table: StackTable, depth: int, most: int
    ) -> list[Row] | None:
        """Summed by path, type and so many innermost frames, each with one of its stacks; None if too many."""

    def minor_usage(self, least_bytes: int, path: int) -> Usage:
        """The minor rows of one path, by the core's stacks and in no order."""
