"""A process's timeline as the chart and the page draw it: a band for each top site, and one for the rest."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.growth import series
from heapsnap.model import Process, Profile, Usage
from heapsnap.model.footprint import value_at
from heapsnap.reports.footprint import footprint_of
from heapsnap.reports.rows import site_label
from heapsnap_ext.analysis.attribution import largest

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
REST_COLOUR = "#b4b9c0"
TIME_NAMES = {"B": "bytes allocated and freed", "ms": "wall time", "i": "instructions"}
_MIN_SHARE = 0.005
_RESIDENT_FACTOR = 2.5


class Band(NamedTuple):
    label: str
    colour: str
    sizes_bytes: list[int]  # in each of the process's snapshots


def heap_bands(profile: Profile, process: Process, blame: Blame, label_width: int = 56) -> list[Band]:
    """They add up to the heap, or to its part in focus. A snapshot without a tree is split as the nearest with one."""
    snapshots = process.snapshots
    highest: dict[int, int] = {}
    live, totals = Usage(), []
    for snapshot in snapshots:
        if snapshot.changes is not None:
            live = (live if snapshot.base else Usage()) + blame.totals(snapshot.changes)
            totals.append(live.total_bytes)
            for row in largest(live.sizes, len(COLOURS)):
                highest[live.stacks[row]] = max(highest.get(live.stacks[row], 0), live.sizes[row])
    floor_bytes = _MIN_SHARE * max(totals, default=0)
    groups = [group for group in sorted(highest, key=lambda group: -highest[group]) if highest[group] > floor_bytes]
    bands = [
        Band(site_label(blame.site(group), profile, label_width), colour, _in_every_snapshot(sizes, process))
        for group, colour, sizes in zip(groups, COLOURS, series(blame, process, groups[: len(COLOURS)]), strict=False)
    ]
    whole = _in_every_snapshot(totals, process) if blame.focus else [snapshot.heap_bytes for snapshot in snapshots]
    rest = [max(0, size - sum(band.sizes_bytes[number] for band in bands)) for number, size in enumerate(whole)]
    if max(rest) > len(bands):  # more than rounding leaves
        bands.append(Band("everything else" if bands else "heap", REST_COLOUR, rest))
    return bands


def _in_every_snapshot(sizes_bytes: list[int], process: Process) -> list[int]:
    """From a size for each snapshot that has a tree."""
    if len(sizes_bytes) == len(process.snapshots):
        return sizes_bytes
    own = dict(zip((snapshot for snapshot in process.snapshots if snapshot.has_tree), sizes_bytes, strict=True))
    known = [snapshot for snapshot in own if snapshot.heap_bytes]
    times = [snapshot.time for snapshot in known]
    filled = []
    for snapshot in process.snapshots:
        if snapshot in own or not known:
            filled.append(own.get(snapshot, 0))
        else:
            after = bisect_left(times, snapshot.time)
            nearest = min(known[max(after - 1, 0) : after + 1], key=lambda other: abs(other.time - snapshot.time))
            filled.append(own[nearest] * snapshot.heap_bytes // nearest.heap_bytes)
    return filled


def bands_caveat(process: Process) -> list[str]:
    if all(snapshot.has_tree or not snapshot.heap_bytes for snapshot in process.snapshots):
        return []
    return ["Snapshots that have no tree are split as the nearest one that has."]


def needs_own_scale(resident_bytes: int, process: Process) -> bool:
    """A footprint or an RSS far above the heap would flatten the bands."""
    return resident_bytes > _RESIDENT_FACTOR * process.peak.heap_bytes


def resident_line(profile: Profile, process: Process, times: list[float]) -> tuple[str, list[tuple[float, int]]]:
    """Its name, and its points on the axis of the snapshots' times: the run's footprint, or else RSS."""
    snapshots, footprint = process.snapshots, footprint_of(profile, process)
    if not footprint:
        return "RSS", [(time, each.rss_bytes) for time, each in zip(times, snapshots, strict=True) if each.rss_bytes]
    axis = [*zip(accumulate((snapshot.elapsed_ns or 0 for snapshot in snapshots), max), times, strict=True)]
    return "footprint", [(value_at(axis, elapsed_ns), size_bytes) for elapsed_ns, size_bytes in footprint.timeline]


def times_by_unit(profile: Profile, process: Process) -> dict[str, list[float]]:
    """Each snapshot's time, in the units that the profile has. The first is the one to show by default."""
    times: dict[str, list[float]] = {profile.time_unit: [snapshot.time for snapshot in process.snapshots]}
    elapsed_ms = [snapshot.elapsed_ns / 1e6 for snapshot in process.snapshots if snapshot.elapsed_ns is not None]
    if len(elapsed_ms) < len(process.snapshots):
        return times
    # Processes share only the clock.
    return times | {"ms": elapsed_ms} if process in profile.processes else {"ms": elapsed_ms} | times
