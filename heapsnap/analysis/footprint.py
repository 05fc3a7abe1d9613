"""Why the machine pays for more than the heap. Each finding is empty unless it is large enough to act on."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.growth import Growth, Trend, growth_over
from heapsnap.model import Process, Usage
from heapsnap.model.footprint import Footprint, FootprintParts

_MIB = 1 << 20
_GAP_BYTES, _GAP_SHARE = 48 * _MIB, 1 / 3  # of the footprint
_CAUSE_SHARE, _MOST_CAUSES = 0.25, 2  # of the gap
_MAPPED_BYTES, _MAPPED_SHARE, _RESERVED_BYTES = 4 * _MIB, 0.1, 256 * _MIB  # the share is of the heap's peak
_GROWTH_BYTES, _MOST_GROWING_PROCESSES = _MIB, 20

# The parts beside the heap, with the measures that have their lines. The program's own mappings are `mappings`.
_MEASURES = {
    "allocator_free_bytes": "pinned",
    "shared_bytes": "shared",
    "stack_bytes": "thread_stacks",
    "copied_bytes": "copied",
    "file_bytes": "",
    "other_bytes": "",
}


class Cause(NamedTuple):
    part: str  # a field of FootprintParts
    size_bytes: int
    lines: Usage


class Gap(NamedTuple):
    is_at_end: bool  # or else at the footprint's peak
    parts: FootprintParts
    causes: list[Cause]


class Mapping(NamedTuple):
    row: Row  # its size is resident
    reserved_bytes: int  # 0 where that is not known


def find_gap(footprint: Footprint, run: Process) -> Gap | None:
    """At the peak or at the end, whichever has the larger cause."""
    moments = [(False, footprint.peak), (True, footprint.end)]
    gaps = [Gap(is_at_end, parts, _causes(parts, run)) for is_at_end, parts in moments]
    return max((gap for gap in gaps if gap.causes), key=lambda gap: gap.causes[0].size_bytes, default=None)


def _causes(parts: FootprintParts, run: Process) -> list[Cause]:
    causes = [Cause(part, getattr(parts, part) or 0, run.measures.get(key, Usage())) for part, key in _MEASURES.items()]
    if parts.heap_bytes is None:  # which is then among the rest
        causes.pop()
    if has_much_unseen(run):  # shared anonymous mappings are then shown as that
        unseen_stacks = set(run.measures.get("unseen", Usage()).stacks)
        causes = [cause for cause in causes if not _is_mostly_in(unseen_stacks, cause.lines)]
    gap_bytes = sum(cause.size_bytes for cause in causes)
    largest = heapq.nlargest(_MOST_CAUSES, causes, key=lambda cause: cause.size_bytes)
    if gap_bytes < _GAP_SHARE * parts.total_bytes or largest[0].size_bytes < _GAP_BYTES:
        return []
    return [cause for cause in largest if cause.size_bytes >= _CAUSE_SHARE * gap_bytes]


def _is_mostly_in(stacks: set[int], lines: Usage) -> bool:
    return 2 * sum(size_bytes for stack, size_bytes, _ in lines if stack in stacks) > lines.total_bytes


def untouched_bytes(process: Process) -> int:
    """At least so much of the heap at its peak was never resident."""
    heap_bytes = process.peak.heap_bytes
    size_bytes = heap_bytes - process.peak_rss_bytes
    return size_bytes if process.peak_rss_bytes and size_bytes >= max(_GAP_BYTES, heap_bytes / 4) else 0


def has_much_unseen(process: Process) -> bool:
    """Whether the heap's own lines would mislead."""
    return process.peak_unseen_bytes >= max(_MAPPED_BYTES, process.peak.heap_bytes / 2)


def mappings(blame: Blame, process: Process, limit: int) -> list[Mapping]:
    """The lines whose own mappings rival the heap, resident or reserved."""
    sites, heap_bytes = process.mapped, process.peak.heap_bytes
    unseen = process.measures.get("unseen") or Usage.from_rows((s.stack, s.peak_resident_bytes, 0) for s in sites)
    reserved = Usage.from_rows((site.stack, 0, site.peak_reserved_bytes) for site in sites)
    # One usage, with the reserved bytes in the place of its counts.
    both = Usage.from_rows((stack, size_bytes, 0) for stack, size_bytes, _ in unseen) + reserved
    return [
        Mapping(row._replace(blocks=0), row.blocks)
        for row in sorted(blame.rows(both), key=lambda row: (row.size_bytes, row.blocks), reverse=True)
        if row.size_bytes >= max(_MAPPED_BYTES, _MAPPED_SHARE * heap_bytes)
        or row.blocks >= max(_RESERVED_BYTES, heap_bytes)
    ][:limit]


def growing_mappings(blame: Blame, processes: Sequence[Process]) -> list[Growth]:
    """The lines whose mappings, shared memory or thread stacks grew until the end, each in its worst process."""
    with_history = [process for process in processes if process.mapped_history]
    found: list[Growth] = []
    for process in heapq.nlargest(_MOST_GROWING_PROCESSES, with_history, key=_final_mapped_bytes):
        clocks_ns, changes = zip(*process.mapped_history, strict=True)
        found += growth_over(blame, process, clocks_ns, changes, _GROWTH_BYTES)
    worst: dict[int, Growth] = {}
    for growth in sorted(found, key=lambda growth: growth.rank, reverse=True):
        if growth.trend == Trend.GROWING:
            worst.setdefault(growth.group, growth)
    return [*worst.values()]


def _final_mapped_bytes(process: Process) -> int:
    return sum(reading.changes.total_bytes for reading in process.mapped_history)
