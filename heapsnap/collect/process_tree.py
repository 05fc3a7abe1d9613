"""Works out each process's parent and ending from what all of them, and the supervisor, saw."""

from __future__ import annotations

import os
import signal
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from heapsnap.collect.out_of_memory import KillWindow
from heapsnap.model import Ending, EndingKind, Process

_KILLED = Ending(EndingKind.SIGNALLED, signal.SIGKILL)
_RUNNING = Ending(EndingKind.RUNNING)
_RSS_TOLERANCE = 1.05  # the kernel's counts of pages are not exact
_DYING_NS = 2_000_000_000  # a large process is still seen for a while after the kernel has killed it


class Reaped(NamedTuple):
    pid: int  # 0 for a child of system or popen
    clock_ns: int
    wait_status: int
    peak_rss_bytes: int = 0  # the highest of the process's and its descendants'


class Image(NamedTuple):
    """One program that a process ran: from its fork or exec to its next exec or its end."""

    process: Process
    start_ns: int
    last_seen_ns: int
    parent_pid: int
    is_forked: bool
    is_running: bool
    reaped: Sequence[Reaped]  # its children that a signal ended


@dataclass(eq=False)
class _Member:
    """An image, with what has been worked out about it so far."""

    index: int
    image: Image
    ending: Ending
    peak_rss_bytes: int
    parent: int | None = None
    reaped_ns: int = 0


def link(
    images: Iterable[Image], reaped: Iterable[Reaped], oom_kills: Iterable[KillWindow], host: str, rank: int | None
) -> list[Process]:
    """In order of starting. `reaped` has the supervisor's own children."""
    members = [
        _Member(index, image, _RUNNING if image.is_running else image.process.ending, image.process.peak_rss_bytes)
        for index, image in enumerate(sorted(images, key=lambda image: image.start_ns))
    ]
    by_pid = _find_parents(members)
    _explain_signalled_children(members, by_pid)
    for child in reaped:
        if member := _explain_ending(by_pid[child.pid], child):
            _raise_peak_rss(member, child.peak_rss_bytes, members)
    _find_out_of_memory_kills(members, oom_kills)
    return [
        replace(
            member.image.process,
            parent=member.parent,
            ending=member.ending,
            peak_rss_bytes=member.peak_rss_bytes,
            host=host,
            rank=rank,
        )
        for member in members
    ]


def _find_parents(members: list[_Member]) -> defaultdict[int, list[_Member]]:
    """After an exec, the parent is the image before. Returns each pid's members, in order of starting."""
    by_pid: defaultdict[int, list[_Member]] = defaultdict(list)
    for member in members:
        same_pid, parents = by_pid[member.image.process.pid], by_pid[member.image.parent_pid]
        if same_pid and _is_exec(same_pid[-1].image, member.image):
            same_pid[-1].ending = Ending(EndingKind.EXEC)
            member.parent = same_pid[-1].index
        elif member.index:  # one whose parent was not recorded goes under the first
            member.parent = parents[-1].index if parents else 0
        same_pid.append(member)
    return by_pid


def _is_exec(earlier: Image, later: Image) -> bool:
    """Of two with one pid. A raw exec passes the hooks by, but the pid may also have been given out again."""
    kind = earlier.process.ending.kind
    is_unnoted_exec = kind == EndingKind.UNKNOWN and earlier.parent_pid == later.parent_pid
    return not later.is_forked and (kind == EndingKind.EXEC or is_unnoted_exec)


def _explain_signalled_children(members: list[_Member], by_pid: defaultdict[int, list[_Member]]) -> None:
    """`system` and `pclose` give no pid, so theirs is taken to be the latest child whose ending is still unknown."""
    reports = [(member.image.process.pid, child) for member in members for child in member.image.reaped]
    for _, child in reports:
        if child.pid:
            _explain_ending(by_pid[child.pid], child)
    unexplained: defaultdict[int, list[_Member]] = defaultdict(list)  # by their parent's pid
    for member in members:
        if member.ending.kind == EndingKind.UNKNOWN:
            unexplained[member.image.parent_pid].append(member)
    for parent_pid, child in reports:
        if not child.pid and _explain_ending(unexplained[parent_pid], child):
            del unexplained[parent_pid][_count_started(unexplained[parent_pid], child.clock_ns) - 1]


def _count_started(members: list[_Member], clock_ns: int) -> int:
    return bisect_left(members, clock_ns, key=lambda member: member.image.start_ns)


def _explain_ending(candidates: list[_Member], child: Reaped) -> _Member | None:
    """Gives the child's status to the last candidate that had started by then, and returns that."""
    count = _count_started(candidates, child.clock_ns)
    # After an exec with no later image, the status is that of a program that was not recorded.
    if not count or (member := candidates[count - 1]).ending.kind == EndingKind.EXEC:
        return None
    code = os.waitstatus_to_exitcode(child.wait_status)
    member.ending = Ending(EndingKind.SIGNALLED if code < 0 else EndingKind.EXITED, abs(code))
    member.reaped_ns = child.clock_ns
    return member


def _raise_peak_rss(killed: _Member, highest_peak_bytes: int, members: list[_Member]) -> None:
    """The kernel gives only the highest peak among a process and its descendants. That is the killed one's own if every
    other process noted a lower peak as it ended.
    """
    if killed.ending.kind == EndingKind.SIGNALLED and highest_peak_bytes > killed.peak_rss_bytes:
        others = (member for member in members if member is not killed)
        if all(
            other.ending.kind in (EndingKind.EXITED, EndingKind.EXEC)
            and other.peak_rss_bytes * _RSS_TOLERANCE < highest_peak_bytes
            for other in others
        ):
            killed.peak_rss_bytes = highest_peak_bytes


def _suspicion(member: _Member, window: KillWindow) -> float:
    """A process may die before its RSS is measured. One that was seen afterwards may have been dying."""
    size_bytes = max(member.peak_rss_bytes, member.image.process.end.heap_bytes)
    return size_bytes / 10 if member.image.last_seen_ns > window.end_ns else size_bytes


def _find_out_of_memory_kills(members: list[_Member], windows: Iterable[KillWindow]) -> None:
    """The kernel's counter says when it killed and how many, but not which. It picks the largest."""
    killed = (member for member in members if member.ending == _KILLED)
    waiting = sorted(killed, key=lambda member: member.image.last_seen_ns, reverse=True)
    suspects: list[_Member] = []
    for window in windows:
        while waiting and waiting[-1].image.last_seen_ns - _DYING_NS <= window.end_ns:
            suspects.append(waiting.pop())
        suspects = [member for member in suspects if member.reaped_ns >= window.start_ns]
        suspects.sort(key=lambda member: _suspicion(member, window), reverse=True)
        for victim in suspects[: window.kills]:
            victim.ending = Ending(EndingKind.OUT_OF_MEMORY, _KILLED.code)
        del suspects[: window.kills]
