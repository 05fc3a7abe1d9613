from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeAlias

from heapsnap_ext.model.call_tree import CallTreeBuilder

# The places of owner 0.
CUT: int
UNKNOWN: int
IMPORT: int
INTERPRETER: int

class Role(IntEnum):
    PLAIN = 0
    C_LIBRARY = 1
    STARTS_MAIN = 2

# None; a Python function's name and file; or a module's path, build id, size, modification time and first address.
Owner: TypeAlias = tuple[bytes, bytes] | tuple[bytes, bytes, int, int, int] | None
# The profile's frame ids, outermost first; how many of them stay when the frame is innermost; and its role.
Meaning: TypeAlias = tuple[Sequence[int], int, int]

class Definitions:
    """One process's definitions so far."""

    owners: list[Owner]
    frames: list[tuple[int, int]]  # an owner's index, and a place in it
    labels: list[str]
    children: list[tuple[int, int, int]]  # those that a signal ended: pid, when it was reaped, wait status
    command: bytes
    size_bytes: int  # fed so far
    cuts_coarsely: bool  # some cut stacks keep as few as three quarters of the depth
    nodes: array[int]  # the tree's node for each of the core's stacks
    def __init__(
        self,
        tree: CallTreeBuilder,
        depth: int,
        describe: Callable[[list[Owner], list[tuple[int, int]]], list[Meaning]],
    ) -> None:
        """`describe` is asked once about each frame that a stack uses."""

    def feed(self, data: bytes | bytearray) -> None: ...
