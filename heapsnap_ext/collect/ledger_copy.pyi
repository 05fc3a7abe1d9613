from array import array
from typing import TypeAlias

from heapsnap_ext.collect.state_file import StateCopy
from heapsnap_ext.model.usage import Usage

# Time; clock; heap, extra, stack, mapped and resident bytes; the label's number; the changes since the row before.
Row: TypeAlias = tuple[int, int, int, int, int, int, int, int, Usage]

class LedgerCopy:
    """Stacks in its results are `nodes[stack]`."""

    def __init__(self, state: StateCopy, nodes: array[int], end_ns: int) -> None:
        """Uses the state up."""

    @property
    def peak_total_bytes(self) -> int: ...
    def timeline(self, stride: int) -> tuple[list[Row], int]:
        """The start, the peak, the end, the named snapshots and every so many others; and the peak's index. Once."""

    def allocated(self) -> Usage: ...
    def mapped(self) -> list[tuple[int, int, int, int, int]]: ...
    def failures(self) -> list[tuple[int, int]]: ...
