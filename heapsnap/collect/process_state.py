"""Turns a copy of one process's state into a Process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from heapsnap.collect.settings import Settings
from heapsnap.model import Ending, EndingKind, FailedAllocation, MappedSite, Process, Snapshot, StackTable
from heapsnap.model.process import sum_by_stack
from heapsnap.text import format_count, format_duration, plural
from heapsnap_ext.collect import state_file
from heapsnap_ext.collect.ledger_copy import LedgerCopy

if TYPE_CHECKING:
    from heapsnap_ext.collect.definitions import Definitions
    from heapsnap_ext.collect.state_file import Header, StateCopy

_STOP_CAUSES = {
    state_file.STOP_NO_ROOM: (
        "there was no more room for heapsnap's state (a full disk, a limit on memory or files, or seccomp rules)"
    ),
    state_file.STOP_STUCK: "a thread never came back from inside heapsnap",
}
_FLAG_NOTES = {
    state_file.OWN_MALLOC: (
        "{name} has its own malloc built in, so its blocks are not seen; --pages-as-heap=yes counts the pages it maps."
    ),
    state_file.UNKNOWN_PYTHON: (
        "{name} is a version or build of Python that heapsnap cannot read, so it has native stacks; "
        "--tracer=tracemalloc gives Python lines."
    ),
    state_file.TOO_MANY_STACKS: (
        "{name} passed the limit of {limit} stacks; later ones are cut shorter, and totals are exact."
    ),
    state_file.UNANSWERED: "{name} got no answer about --ignore-fn in time, so some of those blocks are counted.",
    state_file.OPEN_FREE_LISTS: (
        "In {name}, an object that Python recycles is charged to the line that first allocated it."
    ),
    state_file.TRACEMALLOC: (
        "The Python blocks of {name} come from periodic looks at tracemalloc, so the peak and byte time are sampled."
    ),
    state_file.TRACES_CLEARED: "{name} stopped or cleared tracemalloc, which then forgot the Python blocks so far.",
    state_file.LOST_CHILDREN: (
        "{name} lost its way to heapsnap's state, as by chroot or a mount over it, "
        "so what it started afterwards is not in this profile."
    ),
}
_TOO_OLD_NOTE = "{name} is older than Python 3.9, which --tracer=tracemalloc needs, so it has native stacks."


def read_process(
    state: StateCopy,
    known: Definitions,
    stacks: StackTable,
    settings: Settings,
    *,
    origin_ns: int,
    last_seen_ns: int,
    stride_for: Callable[[int], int] = lambda peak_bytes: 1,
) -> Process:
    """`known` has been fed since the copy was made. Times count from `origin_ns`, and the process lived until
    `last_seen_ns` unless it noted its own end. `stride_for` says to keep only every so many periodic snapshots.
    """
    header = state_file.header_of(state)
    is_incomplete = header["stop_reason"] in _STOP_CAUSES
    ledger = LedgerCopy(state, known.nodes, header["stop_ns"] if is_incomplete else header["end_ns"] or last_seen_ns)
    rows, peak = ledger.timeline(stride_for(ledger.peak_total_bytes))
    snapshots: list[Snapshot] = []
    for time, clock_ns, heap_bytes, extra_bytes, stack_bytes, mapped_bytes, rss_bytes, label, changes in rows:
        snapshot = Snapshot(
            time=time,
            elapsed_ns=max(clock_ns - origin_ns, 0),
            heap_bytes=heap_bytes,
            extra_bytes=extra_bytes,
            stack_bytes=stack_bytes,
            mapped_bytes=mapped_bytes,
            rss_bytes=rss_bytes,
            label=known.labels[label] if label < len(known.labels) else "",
            stacks=stacks,
            changes=changes,
            base=snapshots[-1] if snapshots else None,
        )
        snapshots.append(snapshot)
    command = tuple(os.fsdecode(known.command.rstrip(b"\0")).split("\0"))
    return Process(
        pid=header["pid"],
        command=command,
        ending=_own_ending(header),
        start_ns=max(header["start_ns"] - origin_ns, 0),
        snapshots=tuple(snapshots),
        peak=snapshots[peak],
        end=snapshots[-1],
        peak_rss_bytes=max(header["peak_rss_bytes"], *(snapshot.rss_bytes for snapshot in snapshots)),
        allocated=ledger.allocated(),
        mapped=() if settings.pages_as_heap else sum_by_stack(map(MappedSite._make, ledger.mapped())),
        failures=tuple(map(FailedAllocation._make, ledger.failures())),
        peak_is_sampled=bool(header["flags"] & state_file.TRACEMALLOC),
        notes=tuple(_notes(header, known, os.path.basename(command[0]) or "A process", settings, origin_ns)),
    )


def _own_ending(header: Header) -> Ending:
    if header["ending"] == state_file.EXITED:
        return Ending(EndingKind.EXITED, header["exit_status"])
    return Ending(EndingKind.EXEC if header["ending"] == state_file.EXECED else EndingKind.UNKNOWN)


def _notes(header: Header, known: Definitions, name: str, settings: Settings, origin_ns: int) -> Iterator[str]:
    if cause := _STOP_CAUSES.get(header["stop_reason"]):
        yield f"The profile of {name} is incomplete from {format_duration(header['stop_ns'] - origin_ns)} on: {cause}."
    if header["lost_blocks"]:
        yield f"{name} had no memory left for heapsnap, so {plural(header['lost_blocks'], 'block')} went uncounted."
    if known.cuts_coarsely:
        yield f"{name} has so many stacks deeper than {settings.depth} frames that some keep three quarters of that."
    flags = header["flags"]
    flags &= ~(state_file.OWN_MALLOC | state_file.UNKNOWN_PYTHON) if settings.pages_as_heap else -1
    notes = _FLAG_NOTES | ({state_file.UNKNOWN_PYTHON: _TOO_OLD_NOTE} if settings.tracer == "tracemalloc" else {})
    for flag, note in notes.items():
        if flags & flag:
            yield note.format(name=name, limit=format_count(settings.max_stacks))
