"""Turns a copy of one process's state into a Process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from heapsnap.collect.footprint.figures import with_own_mappings
from heapsnap.collect.python_end import without_python_teardown
from heapsnap.collect.settings import Settings
from heapsnap.model import (
    Caveat,
    CaveatKind,
    Ending,
    EndingKind,
    Process,
    Snapshot,
    StackTable,
)
from heapsnap_ext.collect import state_file
from heapsnap_ext.collect.ledger_copy import LedgerCopy

if TYPE_CHECKING:
    from heapsnap_ext.collect.definitions import Definitions
    from heapsnap_ext.collect.state_file import Header, StateCopy

_STOP_CAUSES = {
    state_file.STOP_NO_ROOM: (
        "there was no more room for heapsnap's state (a full disk, a limit on memory or files, or seccomp rules)"
    ),
    state_file.STOP_ABANDONED: "the `heapsnap attach` that recorded it was killed or stopped",
    state_file.STOP_STUCK: "a thread never came back from inside heapsnap",
}
_FLAG_CAVEATS = {
    state_file.UNSEEN_NAMESPACE: CaveatKind.UNSEEN_NAMESPACE,
    state_file.UNKNOWN_PYTHON: CaveatKind.UNKNOWN_PYTHON,
    state_file.TOO_MANY_STACKS: CaveatKind.TOO_MANY_STACKS,
    state_file.UNANSWERED: CaveatKind.UNANSWERED,
    state_file.OPEN_FREE_LISTS: CaveatKind.OPEN_FREE_LISTS,
    state_file.TRACEMALLOC: CaveatKind.TRACEMALLOC,
    state_file.TRACES_CLEARED: CaveatKind.TRACES_CLEARED,
    state_file.LOST_CHILDREN: CaveatKind.LOST_CHILDREN,
}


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
    if known.shortened_count and stacks is known.builder.table:  # a copy of the table would lack the new stacks
        known.restore(ledger.weighty_stacks())
    measures = ledger.measures()
    if settings.sample_bytes:
        del measures["regrown"]  # the two blocks of a step are seldom both sampled
    if settings.pages_as_heap or header["flags"] & state_file.TRACEMALLOC:
        measures = {"allocated": measures["allocated"]}  # the others need every call to the allocator
    moments, peak = ledger.timeline(stride_for(ledger.peak_total_bytes))
    snapshots: list[Snapshot] = []
    for moment in moments:
        snapshot = Snapshot(
            time=moment.time,
            elapsed_ns=max(moment.clock_ns - origin_ns, 0),
            heap_bytes=moment.heap_bytes,
            extra_bytes=moment.extra_bytes,
            stack_bytes=moment.stack_bytes,
            mapped_bytes=moment.mapped_bytes,
            rss_bytes=moment.rss_bytes,
            unseen_bytes=moment.unseen_bytes,
            label=known.labels[moment.label] if moment.label < len(known.labels) else "",
            stacks=stacks,
            changes=moment.changes,
            base=snapshots[-1] if snapshots else None,
        )
        snapshots.append(snapshot)
    command = tuple(os.fsdecode(known.command.rstrip(b"\0")).split("\0"))
    process = Process(
        pid=header["pid"],
        command=command,
        ending=_own_ending(header),
        start_ns=max(header["start_ns"] - origin_ns, 0),
        exit_ns=max(moments[-1].clock_ns - header["stop_ns"], 0) if header["stop_ns"] else 0,
        snapshots=tuple(snapshots),
        peak=snapshots[peak],
        end=snapshots[-1],
        peak_rss_bytes=max(header["peak_rss_bytes"], *(snapshot.rss_bytes for snapshot in snapshots)),
        measures=measures,
        failures=tuple(ledger.failures()),
        peak_is_sampled=bool(header["flags"] & state_file.TRACEMALLOC),
        caveats=tuple(_caveats(header, known, os.path.basename(command[0]) or "A process", settings, origin_ns)),
    )
    if not settings.pages_as_heap:
        process = with_own_mappings(process, state, known.nodes)
    return without_python_teardown(process)


def _own_ending(header: Header) -> Ending:
    if header["ending"] == state_file.EXITED:
        return Ending(EndingKind.EXITED, header["exit_status"])
    return Ending(EndingKind.EXEC if header["ending"] == state_file.EXECED else EndingKind.UNKNOWN)


def _caveats(header: Header, known: Definitions, name: str, settings: Settings, origin_ns: int) -> Iterator[Caveat]:
    if cause := _STOP_CAUSES.get(header["stop_reason"]):
        yield Caveat(CaveatKind.STOPPED_EARLY, name, header["stop_ns"] - origin_ns, cause)
    if header["attached_rss_bytes"]:
        yield Caveat(CaveatKind.ATTACHED, name, header["attached_rss_bytes"])
    if header["lost_blocks"]:
        yield Caveat(CaveatKind.UNCOUNTED_BLOCKS, name, header["lost_blocks"])
    if header["allocator_refusals"]:
        yield Caveat(CaveatKind.UNPATCHED_ALLOCATOR, name, detail=os.fsdecode(header["allocator_refusals"]))
    if known.shortened_count:
        yield Caveat(CaveatKind.SHORTENED_STACKS, name, known.shortened_count)
    if known.cuts_coarsely:
        yield Caveat(CaveatKind.COARSE_CUTS, name, settings.depth)
    flags = header["flags"]
    flags &= ~(state_file.UNSEEN_NAMESPACE | state_file.UNKNOWN_PYTHON) if settings.pages_as_heap else -1
    for flag, kind in _FLAG_CAVEATS.items():
        if flags & flag:
            is_too_old = kind is CaveatKind.UNKNOWN_PYTHON and settings.tracer == "tracemalloc"
            amount = settings.max_stacks if kind is CaveatKind.TOO_MANY_STACKS else 0
            yield Caveat(CaveatKind.OLD_PYTHON if is_too_old else kind, name, amount)
