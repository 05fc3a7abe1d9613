"""Which of a run's processes deserve attention, and how the ranks of a job compare."""

from __future__ import annotations

from typing import NamedTuple

from heapsnap.model import EndingKind, Process, Profile

_SIGPIPE, _SIGTERM = 13, 15
_MATTERS_SHARE = 0.05  # of the largest peak


class Spread(NamedTuple):
    """The ranks of a job, or the runs of a merged profile, each as its largest process."""

    members: list[Process]  # by peak, smallest first

    @property
    def median(self) -> Process:
        return self.members[(len(self.members) - 1) // 2]

    @property
    def outlier(self) -> Process:
        return self.members[-1]


def was_killed(process: Process) -> bool:
    """Pools end their workers with SIGTERM, and pipelines with SIGPIPE, as a matter of course."""
    kind, code = process.ending
    return kind == EndingKind.OUT_OF_MEMORY or (kind == EndingKind.SIGNALLED and code not in (_SIGPIPE, _SIGTERM))


def processes_that_matter(profile: Profile, limit: int) -> list[int]:
    """Indices of the largest processes and of those that were killed, by peak."""
    processes = profile.processes
    by_peak = sorted(range(len(processes)), key=lambda index: -processes[index].peak.heap_bytes)
    floor_bytes = _MATTERS_SHARE * processes[by_peak[0]].peak.heap_bytes
    killed = [index for index in by_peak if was_killed(processes[index])]
    large = [index for index in by_peak if processes[index].peak.heap_bytes >= floor_bytes]
    running = [index for index in by_peak if processes[index].ending.kind == EndingKind.RUNNING]
    chosen = set([*dict.fromkeys([by_peak[0], *killed, *large, *running])][:limit])
    return [index for index in by_peak if index in chosen]


def spread(profile: Profile) -> Spread | None:
    """None for a profile of one run on one rank."""
    processes = profile.processes
    keys: list[int | None] = [process.rank for process in processes]
    if len(set(keys) - {None}) < 2:
        keys = []
        for index, process in enumerate(processes):
            keys.append(keys[process.parent] if process.parent is not None and process.parent < index else index)
    largest: dict[int, Process] = {}
    for key, process in zip(keys, processes, strict=True):
        if key is not None and (key not in largest or process.peak.heap_bytes > largest[key].peak.heap_bytes):
            largest[key] = process
    return Spread(sorted(largest.values(), key=lambda member: member.peak.heap_bytes)) if len(largest) > 1 else None
