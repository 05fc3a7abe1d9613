"""Tells a leak from a buffer, a cache that has filled and memory that comes and goes.

A line's growth is what it gained in several steps and never gave back, if that is well above what comes and goes on it.
It is growing if the last fifth of the run's wall time still added to that at something like the earlier pace.
The run begins after its first imports, and a line that is emptied as it ends is judged up to that fall.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.model import EndingKind, Process, Usage
from heapsnap_ext.analysis.trends import LAST_MOMENT, find_climbs

_SHORTEST_GAP_NS = 5_000_000  # between readings: in a short run, wall time says more of the scheduler than the program
_CLEAN_UP_SHARE = 0.005  # of the heap: a reading that frees less does not show a clean-up
_INTERPRETER_BYTES, _START_UP_SHARE = 1 << 20, 0.05  # beside its imports, before a program has begun its work
_MIN_BYTES = 64  # a number that gains digits is no growth


class Trend(IntEnum):
    """In rising order of how much it looks like a leak."""

    NO_GROWTH = 0
    LEVELLED_OFF = 1
    FREED_AT_EXIT = 2  # grew until the program's final clean-up
    GROWING = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


# Most programs build something up and free it, and every cache levels off.
_WEIGHTS = {Trend.GROWING: 1, Trend.FREED_AT_EXIT: 0.1, Trend.LEVELLED_OFF: 0.0001}


class Growth(NamedTuple):
    group: int
    trend: Trend
    growth_bytes: int  # gained and kept, without steps that dwarf the rest
    span: float  # the share of the run in which it came
    stop_ns: int  # the clock when nearly all of it had come
    shape: tuple[int, ...]  # for a sparkline
    process: Process  # where it grew most
    process_count: int = 1  # of those whose growth is summed

    @property
    def rank(self) -> float:
        return _WEIGHTS[self.trend] * min(2 * self.span, 1) * self.growth_bytes


def find_growth(blame: Blame, processes: Iterable[Process], min_bytes: int = 0) -> list[Growth]:
    """The groups whose heap grew, likeliest leak first. An image that ended by exec leaked nothing.

    `min_bytes` applies within each process.
    """
    by_group: dict[int, list[Growth]] = {}
    for process in processes:
        if process.ending.kind != EndingKind.EXEC:
            for growth in _heap_growth(blame, process, min_bytes):
                by_group.setdefault(growth.group, []).append(growth)
    summed = []
    for parts in by_group.values():
        best = max(parts, key=lambda part: part.rank)
        alike = [part.growth_bytes for part in parts if part.trend == best.trend]
        summed.append(best._replace(growth_bytes=sum(alike), process_count=len(alike)))
    return sorted(summed, key=lambda growth: growth.rank, reverse=True)


def growth_over(
    blame: Blame, process: Process, clocks_ns: Sequence[int], changes: Sequence[Usage], min_bytes: int = 0
) -> list[Growth]:
    """The groups that grew in any series of readings, likeliest leak first. The first change is from nothing."""
    if not changes:
        return []
    if process.exit_ns:  # no program is idle while it exits
        clocks_ns = [min(clock_ns, (process.end.elapsed_ns or 0) - process.exit_ns) for clock_ns in clocks_ns]
    moments = _moments(clocks_ns, changes, _end_of_start_up(blame, changes))
    found = []
    for climb in find_climbs([*changes], moments, blame.groups, blame.group_limit, max(min_bytes, _MIN_BYTES)):
        if climb.is_freed and process.ending.kind == EndingKind.RUNNING:
            continue
        trend = Trend.LEVELLED_OFF if not climb.goes_on else Trend.FREED_AT_EXIT if climb.is_freed else Trend.GROWING
        span = (climb.last_moment - climb.first_moment) / LAST_MOMENT
        stop_ns = clocks_ns[bisect_left(moments, climb.last_moment)]
        found.append(Growth(climb.group, trend, climb.size_bytes, span, stop_ns, climb.shape, process))
    return sorted(found, key=lambda growth: growth.rank, reverse=True)


def series(blame: Blame, process: Process, groups: Sequence[int]) -> list[list[int]]:
    """For each of the groups, its live bytes in each of the process's snapshots that has a tree."""
    levels: list[list[int]] = [[0] for _ in groups]
    for snapshot in process.snapshots:
        if snapshot.changes is not None:
            totals = blame.totals(snapshot.changes)
            for group, level in zip(groups, levels, strict=True):
                row = bisect_left(totals.stacks, group)
                change = totals.sizes[row] if row < len(totals) and totals.stacks[row] == group else 0
                level.append(change + (level[-1] if snapshot.base else 0))
    return [level[1:] for level in levels]


def _end_of_start_up(blame: Blame, changes: Sequence[Usage]) -> int:
    """The last reading at which a Python program had done little but import libraries."""
    if (marks := blame.frame_ranks.import_marks) is None:
        return 0
    last = imported_bytes = other_bytes = 0
    for index, change in enumerate(changes):
        by_mark = {mark: size_bytes for mark, size_bytes, _ in change.regroup(marks)}
        imported_bytes += by_mark.get(1, 0)
        other_bytes += by_mark.get(0, 0)
        if other_bytes > _INTERPRETER_BYTES + _START_UP_SHARE * imported_bytes:
            break
        if by_mark.get(1, 0) > abs(by_mark.get(0, 0)):
            last = index
    return last


def _moments(clocks_ns: Sequence[int], changes: Sequence[Usage], start: int) -> list[int]:
    """For each reading, the first of the evenly spaced moments that comes no earlier. They begin at `start`."""
    totals = [change.total_bytes for change in changes]
    clean_up = len(totals)
    while clean_up > 1 and totals[clean_up - 1] <= 0:
        clean_up -= 1
    gaps_ns = [later - earlier for earlier, later in pairwise(clocks_ns)]
    gaps_ns[: clean_up - 1] = [max(gap_ns, _SHORTEST_GAP_NS) for gap_ns in gaps_ns[: clean_up - 1]]
    gaps_ns[:start] = [0] * start
    # Once the final clean-up is under way, the time that it takes is no pause in the growth before it.
    min_freed_bytes = _CLEAN_UP_SHARE * sum(totals[:clean_up])
    freeing = [index for index in range(clean_up, len(totals)) if -totals[index] > min_freed_bytes]
    if freeing and 2 * sum(gaps_ns[freeing[0] : freeing[-1]]) < sum(gaps_ns):
        gaps_ns[freeing[0] : freeing[-1]] = [0] * (freeing[-1] - freeing[0])
    times_ns = [0, *accumulate(gaps_ns)]
    moments = [max(-(-time_ns * LAST_MOMENT // max(times_ns[-1], 1)), 1) for time_ns in times_ns]
    if any(changes[clean_up:]):  # the top before the clean-up must not share the last moment with it
        moments[:clean_up] = [min(moment, LAST_MOMENT - 1) for moment in moments[:clean_up]]
    return moments


def _heap_growth(blame: Blame, process: Process, min_bytes: int) -> list[Growth]:
    snapshots = [snapshot for snapshot in process.snapshots if snapshot.has_tree]
    changes = [snapshot.changes for snapshot in snapshots if snapshot.changes is not None]
    clocks_ns = [snapshot.elapsed_ns or 0 for snapshot in snapshots]
    if process.end.elapsed_ns is None:  # Massif has no clock, so each tree that shows no fall counts alike
        clocks_ns = [*accumulate(_SHORTEST_GAP_NS * (change.total_bytes >= 0) for change in changes)]
    found = growth_over(blame, process, clocks_ns, changes, min_bytes)
    if not found or process.end.has_tree:
        return found
    # Massif's last tree is rarely at the end, so only the total shows a clean-up.
    freed_bytes = snapshots[-1].heap_bytes - process.end.heap_bytes
    return [
        growth._replace(trend=Trend.FREED_AT_EXIT)
        if growth.trend == Trend.GROWING and 2 * freed_bytes > growth.growth_bytes
        else growth
        for growth in found
    ]
