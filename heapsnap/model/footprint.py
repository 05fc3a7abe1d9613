"""What the machine pays for a whole run. A page that its processes share counts once."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from heapsnap_ext.model.usage import Usage


class FootprintParts(NamedTuple):
    """Resident bytes at one instant. A part that could not be measured is None, and its bytes are in `other_bytes`."""

    heap_bytes: int | None = None  # pages of live blocks
    allocator_free_bytes: int | None = None  # freed, but kept by an allocator
    mapped_bytes: int | None = None  # the program's own anonymous mappings
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    copied_bytes: int | None = None  # a parent's pages that forked children have copied
    file_bytes: int | None = None
    other_bytes: int | None = None
    profiler_bytes: int | None = None  # heapsnap's own, beside the sum

    @property
    def total_bytes(self) -> int:
        return sum(filter(None, self)) - (self.profiler_bytes or 0)


class FootprintReading(NamedTuple):
    elapsed_ns: int  # since the run began
    total_bytes: int


class Keeper(StrEnum):
    """Where most of the allocators' free memory lies."""

    UNKNOWN = "unknown"
    MALLOC = "malloc"  # glibc's main arena
    THREAD_ARENAS = "thread arenas"  # its other ones
    OTHER = "other"  # Python's pools, jemalloc and the like


class Footprint(NamedTuple):
    timeline: tuple[FootprintReading, ...]  # in time order
    peak_elapsed_ns: int
    peak: FootprintParts
    end: FootprintParts
    keeper: Keeper = Keeper.UNKNOWN


class MappedReading(NamedTuple):
    """One step in the history of a process's own mappings, shared memory and thread stacks."""

    elapsed_ns: int
    changes: Usage  # resident bytes by the stack that mapped them, less those of the reading before


def value_at(readings: Sequence[tuple[int, float]], clock_ns: int) -> float:
    """On a straight line between the nearest of these readings, each a clock and a value."""
    index = bisect_left(readings, (clock_ns,))
    if index in (0, len(readings)):
        return readings[index and -1][1]
    (before_ns, before), (after_ns, after) = readings[index - 1 : index + 1]
    return before + (after - before) * (clock_ns - before_ns) / (after_ns - before_ns)
