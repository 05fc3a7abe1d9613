from array import array
from typing import NamedTuple

from heapsnap.model.process import FailedAllocation
from heapsnap_ext.collect.state_file import StateCopy
from heapsnap_ext.model.usage import Usage

class Moment(NamedTuple):
    time: int
    clock_ns: int
    heap_bytes: int
    extra_bytes: int
    stack_bytes: int
    mapped_bytes: int
    rss_bytes: int
    unseen_bytes: int
    label: int  # an index into `Definitions.labels`, if it is within them
    changes: Usage  # since the moment before

class Timeline(NamedTuple):
    moments: list[Moment]
    peak_index: int

class LedgerCopy:
    """Stacks in its results are `nodes[stack]`."""

    def __init__(self, state: StateCopy, nodes: array[int], end_ns: int) -> None:
        """Uses the state up."""

    @property
    def peak_total_bytes(self) -> int: ...
    def weighty_stacks(self) -> list[int]:
        """The core's stacks that have a noticeable share of any figure. Only before the methods below."""

    def measures(self) -> dict[str, Usage]:
        """By their keys in `Process.measures`: allocated, temporary, regrown and lifetime. Only once."""

    def timeline(self, stride: int) -> Timeline:
        """The start, the peak, the end, the named snapshots and every so many others. Once, after `measures`."""

    def failures(self) -> list[FailedAllocation]: ...
