from array import array

from heapsnap_ext.model.call_tree import CallTreeBuilder
from heapsnap_ext.model.usage import Usage

class TreeError(ValueError):
    """Its arguments are the offset of the line at fault and what is wrong with it."""

class TreeParser:
    """Nests nodes by their indentation. With `trust_counts`, their child counts and sizes must agree with it."""

    labels: dict[int, bytes]  # by id, from 0: what follows a node's size, in all the trees so far
    def __init__(self, data: bytes, trust_counts: bool, max_depth: int) -> None: ...
    def parse(self, offset: int) -> tuple[int, array[int], array[int], array[int]]:
        """The offset after the tree, and its child counts, sizes and label ids. Raises EOFError if it is cut."""

class StackFinder:
    def __init__(self, stacks: CallTreeBuilder, frame_ids: array[int]) -> None:
        """`frame_ids` is by label id."""

    def usage(self, child_counts: array[int], sizes: array[int], label_ids: array[int]) -> Usage:
        """The bytes that each node holds beyond its children's, by stack. Massif counts no blocks."""
