"""The sites of a profile in order of one measure."""

from __future__ import annotations

from typing import Literal, NamedTuple

from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.growth import Growth, find_growth
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile, Snapshot

Measure = Literal["peak", "end", "growth", "allocations", "allocated"]
MEASURES: tuple[Measure, ...] = ("peak", "end", "growth", "allocations", "allocated")


class Ranking(NamedTuple):
    by: Measure
    process: Process
    snapshot: Snapshot | None  # where the rows were live; None if they are sums over the run
    rows: list[Row]
    growth: dict[int, Growth]  # by group, when ranked by growth
    total_bytes: int  # of the whole snapshot or run, whatever the focus
    total_blocks: int
    sites_left_out: int  # for the limit
    bytes_left_out: int


def rank_sites(profile: Profile, process: Process, blame: Blame, by: Measure, limit: int | None = None) -> Ranking:
    if by in ("allocations", "allocated"):
        snapshot, usage = None, process.allocated
        if not usage and process.peak.heap_bytes:
            raise HeapsnapError("This profile has live bytes only, as Massif's do; use --by=peak, end or growth.")
    else:
        snapshot = nearest_tree(process, process.peak if by == "peak" else process.end)
        usage = snapshot.usage
    totals = blame.totals(usage)
    rows = blame.ranked(totals, limit, "blocks" if by == "allocations" else "size")
    site_count, growth = len(totals), {}
    if by == "growth":
        growth = {found.group: found for found in find_growth(blame, members_of(profile, process))}
        live = {group: (size_bytes, blocks) for group, size_bytes, blocks in totals} if growth else {}
        grown = [Row(blame.site(group), *live.get(group, (0, 0)), group) for group in [*growth][:limit]]
        rows = [*grown, *(row for row in rows if row.group not in growth)][:limit]
        site_count += len(growth.keys() - live.keys())
    left_out = site_count - len(rows), totals.total_bytes - sum(row.size_bytes for row in rows)
    return Ranking(by, process, snapshot, rows, growth, usage.total_bytes, usage.total_count, *left_out)


def members_of(profile: Profile, process: Process) -> tuple[Process, ...]:
    """All processes for the combined one; else itself."""
    return (process,) if process in profile.processes else profile.processes


def nearest_tree(process: Process, snapshot: Snapshot) -> Snapshot:
    """Massif keeps few trees. The largest stands in for the peak's, and the latest earlier one for any other."""
    if snapshot.has_tree:
        return snapshot
    trees = [other for other in process.snapshots if other.has_tree]
    if snapshot is process.peak and snapshot is not process.end:
        return max(trees, key=lambda other: other.total_bytes, default=snapshot)
    return next((other for other in reversed(trees) if other.time <= snapshot.time), snapshot)
