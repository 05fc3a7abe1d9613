"""Makes a massif.out file of one process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from heapsnap.analysis.outline import Outliner, Wording
from heapsnap.formats import massif
from heapsnap.formats.massif import HEAP_ROOT, PAGES_ROOT, MassifFile, MassifSnapshot, TreeKind
from heapsnap.model import Frame, FrameKind, Process, Profile
from heapsnap.text import printable

DEFAULT_THRESHOLD = 1.0
DEFAULT_DETAILED_FREQ = 10


def write(
    profile: Profile,
    process: Process,
    file: BinaryIO,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    detailed_freq: int = DEFAULT_DETAILED_FREQ,
) -> None:
    """The options mean what Massif's do; the peak, the last snapshot and named ones are always detailed."""
    massif.write(to_massif(profile, process, threshold=threshold, detailed_freq=detailed_freq), file)


def to_massif(
    profile: Profile,
    process: Process,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    detailed_freq: int = DEFAULT_DETAILED_FREQ,
) -> MassifFile:
    def small_places(count: int) -> str:
        return f"in {'1 place,' if count == 1 else f'{count} places, all'} below massif's threshold ({threshold:.2f}%)"

    wording = Wording(PAGES_ROOT if profile.pages_as_heap else HEAP_ROOT, _label, small_places)
    outliner = Outliner(profile.stacks, wording, threshold)
    snapshots = [
        MassifSnapshot(
            number,
            snapshot.time,
            snapshot.heap_bytes,
            snapshot.extra_bytes,
            snapshot.stack_bytes,
            kind,
            None if kind == "empty" else outliner.outline(snapshot),
        )
        for number, (snapshot, kind) in enumerate(zip(process.snapshots, _kinds(process, detailed_freq), strict=True))
    ]
    description = printable(" ".join(profile.options)) or "(none)"
    command = printable(" ".join(process.command)).strip() or "(unknown)"
    return MassifFile([f" {description}".encode()], command.encode(), profile.time_unit, snapshots)


def _kinds(process: Process, detailed_freq: int) -> Iterator[TreeKind]:
    already_thinned = not all(snapshot.has_tree for snapshot in process.snapshots)
    since_detailed = 0
    for snapshot in process.snapshots:
        since_detailed += 1
        is_special = snapshot is process.peak or snapshot is process.snapshots[-1] or snapshot.label
        if snapshot.has_tree and (is_special or already_thinned or since_detailed >= detailed_freq):
            since_detailed = 0
            yield "peak" if snapshot is process.peak else "detailed"
        else:
            yield "empty"


def _label(frame: Frame) -> str:
    # Massif drops the folder, but Python's file names say little without it.
    file = frame.file if frame.kind == FrameKind.PYTHON else frame.file.rpartition("/")[2]
    place = f" ({file}:{frame.line})" if file else f" (in {frame.module})" if frame.module else ""
    return printable(f"0x{frame.address:X}: {frame.function or '???'}{place}")
