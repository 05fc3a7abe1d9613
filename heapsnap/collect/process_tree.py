"""Works out each process's parent and ending from what all of them, and the supervisor, saw."""

from __future__ import annotations

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from heapsnap.collect.out_of_memory import KillWindow
from heapsnap.model import Ending, EndingKind, Process

_KILLED = Ending(EndingKind.SIGNALLED, signal.SIGKILL)
_DYING_NS = 2_000_000_000  # a large process is still seen for a while after the kernel has killed it


class Reaped(NamedTuple):
    pid: int  # 0 for a child of system or popen
    clock_ns: int
    wait_status: int
    peak_rss_bytes: int = 0  # the highest of the process's and its descendants'


class Image(NamedTuple):
    process: Process
    start_ns: int
    last_seen_ns: int
    parent_pid: int
    is_forked: bool
    is_running: bool
    reaped: Sequence[Reaped]  # its children that a signal ended


def link(
    images: Iterable[Image], reaped: Iterable[Reaped], oom_kills: Iterable[KillWindow], host: str, rank: int | None
) -> list[Process]:
    """In order of starting."""
    ordered = sorted(images, key=lambda image: image.start_ns)
    parents: list[int | None] = []
    endings = [Ending(EndingKind.RUNNING) if image.is_running else image.process.ending for image in ordered]
    by_pid: defaultdict[int, list[int]] = defaultdict(list)
    for index, image in enumerate(ordered):
        same_pid = by_pid[image.process.pid]
        if same_pid and not image.is_forked and _may_have_execed(ordered[same_pid[-1]], image):
            endings[same_pid[-1]] = Ending(EndingKind.EXEC)
            parents.append(same_pid[-1])
        else:
            parents.append((by_pid[image.parent_pid] or [0])[-1] if index else None)
        same_pid.append(index)

    reaped_ns: dict[int, int] = {}
    peaks_rss = [image.process.peak_rss_bytes for image in ordered]
    witnessed = [(image.process.pid, child) for image in ordered for child in image.reaped]
    for reaper, child in [*sorted(witnessed, key=lambda pair: not pair[1].pid), *((0, child) for child in reaped)]:
        suspects = by_pid[child.pid] if child.pid else _unexplained_children(ordered, endings, reaper)
        earlier = [index for index in suspects if ordered[index].start_ns < child.clock_ns]
        if not earlier or endings[last := earlier[-1]].kind == EndingKind.EXEC:
            continue
        code = os.waitstatus_to_exitcode(child.wait_status)
        endings[last] = Ending(EndingKind.SIGNALLED if code < 0 else EndingKind.EXITED, abs(code))
        reaped_ns[last] = child.clock_ns
        # The peaks of processes that noted their own end are exact, so a higher one can only be this one's.
        if code < 0 and child.peak_rss_bytes > 1.05 * max(peaks_rss[:last] + peaks_rss[last + 1 :], default=0):
            others = (ending.kind for index, ending in enumerate(endings) if index != last)
            if all(kind in (EndingKind.EXITED, EndingKind.EXEC) for kind in others):
                peaks_rss[last] = max(peaks_rss[last], child.peak_rss_bytes)

    # The counter says when, but not who. The kernel picks the largest.
    killed = {index for index in reaped_ns if endings[index] == _KILLED}
    for window in oom_kills:
        victims = sorted(
            (ordered[index].last_seen_ns > window.end_ns, -peaks_rss[index], index)
            for index in killed
            if reaped_ns[index] >= window.start_ns and ordered[index].last_seen_ns - _DYING_NS <= window.end_ns
        )
        for *_, index in victims[: window.kills]:
            endings[index] = Ending(EndingKind.OUT_OF_MEMORY, _KILLED.code)
            killed.remove(index)
    return [
        replace(image.process, parent=parent, ending=ending, peak_rss_bytes=peak_rss, host=host, rank=rank)
        for image, parent, ending, peak_rss in zip(ordered, parents, endings, peaks_rss, strict=True)
    ]


def _unexplained_children(ordered: list[Image], endings: list[Ending], parent_pid: int) -> list[int]:
    children = (index for index, image in enumerate(ordered) if image.parent_pid == parent_pid)
    return [index for index in children if endings[index].kind == EndingKind.UNKNOWN]


def _may_have_execed(earlier: Image, later: Image) -> bool:
    """A raw system call passes the hooks by; but a pid may also have been given out again."""
    kind = earlier.process.ending.kind
    return kind == EndingKind.EXEC or (kind == EndingKind.UNKNOWN and earlier.parent_pid == later.parent_pid)
