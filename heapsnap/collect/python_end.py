"""Ends the profile of a program that embeds Python where that of `python` would end: before modules are cleared."""

from __future__ import annotations

from dataclasses import replace

from heapsnap.model import Process, Usage
from heapsnap.model.caveats import note

_NOTE = "The profile ends where Python did, but holders are from the exit, when Python had freed its objects."
_LABEL = "end of Python"  # of the snapshot that core/cpython/interpreter.c takes
# Clearing the modules allocates a little. A host that gains more than this has gone on with work of its own.
_TEARDOWN_BYTES, _TEARDOWN_SHARE = 128 << 10, 0.02


def without_python_teardown(process: Process) -> Process:
    """Otherwise nothing that the Python program kept would be live at the end, or be seen to grow."""
    snapshots = process.snapshots
    last = next((index for index in reversed(range(len(snapshots))) if snapshots[index].label == _LABEL), None)
    if last is None:
        return process
    change = Usage()
    for snapshot in snapshots[last + 1 :]:
        change += snapshot.changes or Usage()
        gained_bytes = sum(size_bytes for size_bytes in change.sizes if size_bytes > 0)
        if gained_bytes > _TEARDOWN_BYTES + _TEARDOWN_SHARE * snapshots[last].heap_bytes:
            return process
    kept = (*snapshots[:last], replace(snapshots[last], label=""))
    peak = process.peak if process.peak in kept else max(kept, key=lambda snapshot: snapshot.total_bytes)
    return replace(process, snapshots=kept, peak=peak, end=kept[-1], caveats=(*process.caveats, note(_NOTE)))
