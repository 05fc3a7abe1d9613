"""Several processes as one, on a timeline by wall time.

A process counts from its first snapshot to its last, and holds each snapshot's value until the next. The sum is taken
at every snapshot of every process, so its peak is never below a process's own; only some of those instants are kept.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter, itemgetter, sub
from typing import NamedTuple

from heapsnap.model.caveats import Caveat, CaveatKind
from heapsnap.model.process import EndingKind, Process
from heapsnap.model.snapshot import Snapshot
from heapsnap.model.stacks import StackTable
from heapsnap_ext.model.usage import Usage

PERIODIC_SNAPSHOTS = 70
PROCESS_PEAKS = 29  # of the largest processes; with the run's own peak, that makes at most 100 unnamed snapshots
_AMOUNTS = ("heap_bytes", "extra_bytes", "stack_bytes", "mapped_bytes", "rss_bytes", "unseen_bytes")


class _Steps(NamedTuple):
    """Every change of the sum, in time order: a process moves to a snapshot or, with None, is gone."""

    clocks: Sequence[int]
    processes: Sequence[int]
    snapshots: Sequence[Snapshot | None]
    growths_bytes: Sequence[int]


class _SummedMeasures(Mapping[str, Usage]):
    """Each is summed when it is first wanted, over the processes that have it."""

    def __init__(self, processes: Sequence[Process]) -> None:
        self._parts: dict[str, list[Usage]] = {}
        for process in processes:
            for key, usage in process.measures.items():
                self._parts.setdefault(key, []).append(usage)

    def __getitem__(self, key: str) -> Usage:
        if len(parts := self._parts[key]) > 1:
            parts[:] = [Usage.sum(parts)]
        return parts[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


def combine(processes: Sequence[Process], stacks: StackTable, *, time_is_wall_time: bool) -> Process:
    has_wall_time = all(process.end.elapsed_ns is not None for process in processes)
    steps = _steps(processes, has_wall_time)
    totals = list(accumulate(steps.growths_bytes))
    peak_step = totals.index(max(totals))
    kept = sorted({peak_step, *_kept_steps(steps, processes)})
    snapshots = tuple(_snapshots(steps, kept, stacks, has_wall_time, time_is_wall_time))
    ends = [process.end for process in processes]
    end = Snapshot(
        time=snapshots[-1].time,
        elapsed_ns=snapshots[-1].elapsed_ns,
        stacks=stacks,
        changes=Usage.sum(part for end in ends for part in end.changes_since(None)[0]) if _have_trees(ends) else None,
        **_sums(ends),  # type: ignore[arg-type]
    )
    first = processes[0]
    failures = sorted((process for process in processes if process.failures), key=lambda process: process.start_ns)
    return Process(
        pid=first.pid,
        command=first.command,
        host=first.host if all(process.host == first.host for process in processes) else "",
        ending=last_image(processes).ending,
        snapshots=snapshots,
        peak=snapshots[kept.index(peak_step)],
        end=end,
        peak_rss_bytes=max(*(s.rss_bytes for s in snapshots), *(process.peak_rss_bytes for process in processes)),
        highest_with_unseen_bytes=max(process.peak_with_unseen_bytes for process in processes),
        peak_unseen_bytes=max(process.peak_unseen_bytes for process in processes),
        measures=_SummedMeasures(processes),
        mapped=tuple(site for process in processes for site in process.mapped),
        failures=tuple(failure for process in failures for failure in process.failures),
        peak_is_sampled=True,
        caveats=_without_repeats(caveat for process in processes for caveat in process.caveats),
    )


def _without_repeats(caveats: Iterable[Caveat]) -> tuple[Caveat, ...]:
    """Of the last scans of workers with one name, the oldest speaks for all."""
    kept: dict[Caveat, Caveat] = {}
    for caveat in caveats:
        key = caveat._replace(amount=0) if caveat.kind is CaveatKind.OLD_SCAN else caveat
        kept[key] = max(kept.get(key, caveat), caveat, key=lambda each: each.amount)
    return tuple(kept.values())


def last_image(processes: Sequence[Process]) -> Process:
    """The program itself after its last exec."""
    last = 0
    for index, process in enumerate(processes):
        if process.parent == last and process.pid == processes[last].pid:
            last = index
    return processes[last]


def _steps(processes: Sequence[Process], has_wall_time: bool) -> _Steps:
    clocks: list[int] = []
    owners: list[int] = []
    snapshots: list[Snapshot | None] = []
    growths: list[int] = []
    for index, process in enumerate(processes):
        # Without its tree, a snapshot would leave the sum without one too.
        own = [s for s in process.snapshots if s.changes is not None or s is process.peak or s is process.end]
        totals = [snapshot.total_bytes for snapshot in own]
        clocks += accumulate([s.elapsed_ns or 0 for s in own] if has_wall_time else [s.time for s in own], max)
        snapshots += own
        if process.ending.kind != EndingKind.RUNNING:
            clocks.append(clocks[-1])
            snapshots.append(None)
            totals.append(0)
        owners += [index] * len(totals)
        growths += map(sub, totals, [0, *totals])
    in_order = itemgetter(*sorted(range(len(clocks)), key=clocks.__getitem__))
    return _Steps(in_order(clocks), in_order(owners), in_order(snapshots), in_order(growths))


def _kept_steps(steps: _Steps, processes: Sequence[Process]) -> Iterator[int]:
    last = len(steps.clocks) - 1
    while steps.snapshots[last] is None:
        last -= 1
    start, span = steps.clocks[0], steps.clocks[last] - steps.clocks[0]
    yield 0
    for tick in range(1, PERIODIC_SNAPSHOTS):
        yield min(last, bisect_right(steps.clocks, start + span * tick // (PERIODIC_SNAPSHOTS - 1)) - 1)
    peaks = set(heapq.nlargest(PROCESS_PEAKS, (process.peak for process in processes), key=attrgetter("total_bytes")))
    for step, snapshot in enumerate(steps.snapshots):
        if snapshot is not None and (snapshot.label or snapshot in peaks):
            yield step


def _snapshots(
    steps: _Steps, kept: list[int], stacks: StackTable, has_wall_time: bool, time_is_wall_time: bool
) -> Iterator[Snapshot]:
    live: dict[int, Snapshot] = {}
    in_base: dict[int, Snapshot] = {}
    base = None
    done = ended_time = 0
    for step in kept:
        for process, snapshot in zip(steps.processes[done : step + 1], steps.snapshots[done : step + 1], strict=True):
            if snapshot is None:
                ended_time += live.pop(process).time
            else:
                live[process] = snapshot
        done = step + 1
        clock, latest, parts = steps.clocks[step], steps.snapshots[step], list(live.values())
        if time_is_wall_time:
            time = clock // 1_000_000 if has_wall_time else clock
        else:
            time = ended_time + sum(part.time for part in parts)
        changes = _changes(in_base, live) if _have_trees(parts) else None
        combined = Snapshot(
            time=time,
            elapsed_ns=clock if has_wall_time else None,
            label=latest.label if latest else "",
            stacks=stacks,
            changes=changes,
            base=base,
            **_sums(parts),
        )
        if changes is not None:
            base, in_base = combined, dict(live)
        yield combined


def _changes(before: dict[int, Snapshot], after: dict[int, Snapshot]) -> Usage:
    added: list[Usage] = []
    taken = [part for gone in before.keys() - after.keys() for part in before[gone].changes_since(None)[0]]
    for process, snapshot in after.items():
        more, less = snapshot.changes_since(before.get(process))
        added += more
        taken += less
    return Usage.sum(added, taken)


def _have_trees(snapshots: list[Snapshot]) -> bool:
    return all(snapshot.changes is not None or not snapshot.heap_bytes for snapshot in snapshots)


def _sums(snapshots: list[Snapshot]) -> dict[str, int]:
    return {name: sum(map(attrgetter(name), snapshots)) for name in _AMOUNTS}
