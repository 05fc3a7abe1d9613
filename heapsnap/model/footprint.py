"""What the machine pays for a whole run. A page that its processes share counts once."""

from __future__ import annotations

from typing import NamedTuple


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


class Footprint(NamedTuple):
    timeline: tuple[FootprintReading, ...]
    peak_elapsed_ns: int
    peak: FootprintParts
    end: FootprintParts
