"""Stands a process's resident memory in for its heap, where its blocks cannot be seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from heapsnap.model import Frame, Process, Snapshot
from heapsnap.model.caveats import note
from heapsnap.model.frame import FrameKind
from heapsnap.model.stacks import StackTableBuilder
from heapsnap_ext.model.usage import Usage

_FRAME = Frame("<resident memory>", kind=FrameKind.MARKER)
_NOTE = "The heap of a program with its own malloc is shown as all its resident memory, sampled."


def with_resident_heap(
    process: Process, readings: Iterable[tuple[int, int]], builder: StackTableBuilder, *, by_wall_time: bool
) -> Process:
    """`readings` are resident bytes, each after its time since the run began."""
    end = process.end
    end_ns = end.elapsed_ns or 0
    points = [(max(elapsed_ns, process.start_ns), size) for elapsed_ns, size in readings if elapsed_ns < end_ns]
    points.append((end_ns, end.rss_bytes or (points[-1][1] if points else process.peak_rss_bytes)))
    # The kernel's own peak fell between two readings.
    highest = max(range(len(points)), key=lambda index: points[index][1])
    if points[highest][1] < process.peak_rss_bytes:
        points.insert(highest, (points[highest][0], process.peak_rss_bytes))
    stack, snapshots = builder.add([_FRAME]), [process.snapshots[0]]
    for elapsed_ns, size_bytes in points:
        last = snapshots[-1]
        growth_bytes = size_bytes - last.heap_bytes
        snapshot = Snapshot(
            time=(elapsed_ns - process.start_ns) // 1_000_000 if by_wall_time else last.time + abs(growth_bytes),
            elapsed_ns=elapsed_ns,
            heap_bytes=size_bytes,
            mapped_bytes=end.mapped_bytes * (len(snapshots) == len(points)),
            rss_bytes=size_bytes,
            stacks=builder.table,
            changes=Usage.from_rows([(stack, growth_bytes, bool(size_bytes) - bool(last.heap_bytes))]),
            base=last,
        )
        snapshots.append(snapshot)
    return replace(
        process,
        snapshots=tuple(snapshots),
        peak=snapshots[highest + 1],
        end=snapshots[-1],
        peak_is_sampled=True,
        caveats=(*process.caveats, note(_NOTE)),
    )
