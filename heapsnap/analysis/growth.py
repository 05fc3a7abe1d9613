"""Tells a leak, which keeps rising, from a buffer, a one-off step and memory that comes and goes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.model import EndingKind, Process, Snapshot
from heapsnap_ext.analysis.growth_steps import find_rises

_MIN_RISES = 3
_NOISE_FACTOR = 4  # a level that only wavers may end twice its mean swing above its lowest
_MIN_SPAN = 0.1  # of the run: a shorter climb is one step
_QUIET_TAIL = 0.1  # of the run: a shorter pause at the end does not mean that growth has stopped
_TRICKLE_SHARE, _TRICKLE_BYTES = 1 / 16, 1 << 20  # a table that has filled still gains a little in the second half


class Trend(IntEnum):
    """In rising order of how much it looks like a leak."""

    NO_GROWTH = 0
    LEVELLED_OFF = 1
    FREED_AT_EXIT = 2  # grew until the program's final clean-up
    GROWING = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Growth(NamedTuple):
    group: int
    trend: Trend
    growth_bytes: int  # gained and kept, without steps that dwarf the rest
    span: float  # the share of the run from the first rise to the last
    process: Process  # where it grew most

    @property
    def rank(self) -> tuple[Trend, float]:
        return self.trend, self.growth_bytes * min(2 * self.span, 1) ** 2


def find_growth(blame: Blame, processes: Iterable[Process], min_bytes: int = 0) -> list[Growth]:
    """The groups that rose again and again, likeliest leak first. An image that ended by exec leaked nothing.

    `min_bytes` applies within each process.
    """
    by_group: dict[int, list[Growth]] = {}
    for process in processes:
        if process.ending.kind != EndingKind.EXEC:
            for growth in _growth_in(blame, process, min_bytes):
                by_group.setdefault(growth.group, []).append(growth)
    summed = []
    for parts in by_group.values():
        best = max(parts, key=lambda part: part.rank)
        summed.append(best._replace(growth_bytes=sum(part.growth_bytes for part in parts if part.trend == best.trend)))
    return sorted(summed, key=lambda growth: growth.rank, reverse=True)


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


def positions(snapshots: Sequence[Snapshot]) -> list[float]:
    """How far through the run each snapshot is, from 0 to 1.

    One huge block is most of byte time, and one sleep most of wall time, so neither decides alone: this is the mean of
    the shares of snapshots and of wall time.
    """
    shares = [index / max(len(snapshots) - 1, 1) for index in range(len(snapshots))]
    times = [snapshot.elapsed_ns for snapshot in snapshots if snapshot.elapsed_ns is not None]
    if not times or len(times) < len(snapshots) or times[-1] <= times[0]:
        return shares
    return [(share + (time - times[0]) / (times[-1] - times[0])) / 2 for share, time in zip(shares, times, strict=True)]


def _growth_in(blame: Blame, process: Process, min_bytes: int) -> Iterable[Growth]:
    snapshots = [snapshot for snapshot in process.snapshots if snapshot.has_tree]
    found = _growth_until(blame, process, snapshots, min_bytes)
    if snapshots and not process.end.has_tree:  # Massif's last tree is rarely at the end
        freed_bytes = snapshots[-1].heap_bytes - process.end.heap_bytes
        for group, growth in found.items():
            if growth.trend == Trend.GROWING and 2 * freed_bytes > growth.growth_bytes:
                found[group] = growth._replace(trend=Trend.FREED_AT_EXIT)
    clean_up = _start_of_clean_up(process, snapshots)
    if clean_up < len(snapshots):
        left = {group: size_bytes for group, size_bytes, _ in blame.totals(snapshots[-1].usage)}
        for group, growth in _growth_until(blame, process, snapshots[:clean_up], min_bytes).items():
            if growth.trend == Trend.GROWING and 2 * left.get(group, 0) < growth.growth_bytes:
                found[group] = growth._replace(trend=Trend.FREED_AT_EXIT)
            elif growth.trend == Trend.GROWING and process.end.has_tree:  # the clean-up only looks like a pause
                found[group] = growth
    return found.values()


def _growth_until(blame: Blame, process: Process, snapshots: list[Snapshot], min_bytes: int) -> dict[int, Growth]:
    changes = [snapshot.changes for snapshot in snapshots if snapshot.changes is not None]
    found = {}
    for group, growth_bytes, late_bytes, passing_bytes, first, last, longest_wait in find_rises(
        changes, positions(snapshots), blame.groups, blame.group_limit, _MIN_RISES, min_bytes
    ):
        if last - first >= _MIN_SPAN and growth_bytes > _NOISE_FACTOR * passing_bytes:
            # A container that doubles waits twice as long for each rise as for the one before.
            goes_on = 1 - last <= max(_QUIET_TAIL, 2 * longest_wait)
            is_a_trickle = late_bytes < min(_TRICKLE_SHARE * growth_bytes, _TRICKLE_BYTES)
            trend = Trend.GROWING if goes_on and not is_a_trickle else Trend.LEVELLED_OFF
            found[group] = Growth(group, trend, growth_bytes, last - first, process)
    return found


def _start_of_clean_up(process: Process, snapshots: list[Snapshot]) -> int:
    """How many snapshots come before the heap's last unbroken fall, in a process that was left to finish."""
    count = len(snapshots)
    if process.ending.kind in (EndingKind.EXITED, EndingKind.UNKNOWN):
        while count > 1 and snapshots[count - 2].heap_bytes >= snapshots[count - 1].heap_bytes:
            count -= 1
    return count
