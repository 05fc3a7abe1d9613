"""Works out each process's parent and ending from what all of them, and the supervisor, saw."""

from __future__ import annotations

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from heapsnap.model import Ending, EndingKind, Process


class Reaped(NamedTuple):
    pid: int
    clock_ns: int
    wait_status: int


class Image(NamedTuple):
    process: Process
    start_ns: int
    parent_pid: int
    is_forked: bool
    is_running: bool
    reaped: Sequence[Reaped]  # its children that a signal ended


def link(
    images: Iterable[Image], reaped: Iterable[Reaped], oom_kills: int, host: str, rank: int | None
) -> list[Process]:
    """In order of starting. `oom_kills` is how many processes the kernel killed for lack of memory meanwhile."""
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

    for pid, clock_ns, wait_status in [*(child for image in ordered for child in image.reaped), *reaped]:
        earlier = [index for index in by_pid[pid] if ordered[index].start_ns < clock_ns]
        if earlier and endings[earlier[-1]].kind != EndingKind.EXEC:
            code = os.waitstatus_to_exitcode(wait_status)
            endings[earlier[-1]] = Ending(EndingKind.SIGNALLED if code < 0 else EndingKind.EXITED, abs(code))

    # The counter does not say who was killed, so it is evidence only if it accounts for every SIGKILL.
    killed = Ending(EndingKind.SIGNALLED, signal.SIGKILL)
    if endings.count(killed) <= oom_kills:
        endings = [Ending(EndingKind.OUT_OF_MEMORY, killed.code) if ending == killed else ending for ending in endings]
    return [
        replace(image.process, parent=parent, ending=ending, host=host, rank=rank)
        for image, parent, ending in zip(ordered, parents, endings, strict=True)
    ]


def _may_have_execed(earlier: Image, later: Image) -> bool:
    """A raw system call passes the hooks by; but a pid may also have been given out again."""
    kind = earlier.process.ending.kind
    return kind == EndingKind.EXEC or (kind == EndingKind.UNKNOWN and earlier.parent_pid == later.parent_pid)
