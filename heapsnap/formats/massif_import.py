"""Makes a Profile of a massif.out file."""

from __future__ import annotations

import re
from array import array

from heapsnap.formats.massif import PAGES_ROOT, MassifFile
from heapsnap.formats.massif_parser import parse
from heapsnap.model import Caveat, CaveatKind, Frame, FrameKind, Process, Profile, Snapshot, StackTableBuilder, Usage
from heapsnap.model.frame import CUT_FRAME, IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME
from heapsnap_ext.formats.massif_trees import StackFinder

BELOW_THRESHOLD_FRAME = Frame("[below Massif's threshold]", kind=FrameKind.MARKER)
_FIXED_FRAMES = {
    frame.function: frame
    for frame in (CUT_FRAME, IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME, BELOW_THRESHOLD_FRAME)
}
_SMALL_PLACES = re.compile(r"in \d+ places?, (?:all )?below massif.s threshold", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:0x([0-9a-f]{1,16}): ?)?", re.IGNORECASE)
_LINE = re.compile(r":(\d{1,10})\)\Z")
_PEAK_INACCURACY = 1.01  # Massif's default: it marks a new peak only when the heap has grown by 1%


def read(data: bytes, name: str) -> Profile:
    return to_profile(parse(data, name), name)


def cut_caveat(massif: MassifFile) -> Caveat:
    return Caveat(CaveatKind.CUT_SHORT, amount=massif.snapshots[-1].number)


def cut_note(massif: MassifFile) -> str:
    return str(cut_caveat(massif))


def to_profile(massif: MassifFile, name: str) -> Profile:
    trees = [snapshot.tree for snapshot in massif.snapshots if snapshot.tree]
    labels = trees[0].labels if trees else {}
    roots = {tree.label_ids[0] for tree in trees}
    builder = StackTableBuilder()
    frames = (UNKNOWN_FRAME if index in roots else parse_frame(_text(label)) for index, label in labels.items())
    finder = StackFinder(builder.tree, array("I", map(builder.frame_id, frames)))
    snapshots = []
    base, base_usage = None, Usage()
    for _, time, heap_bytes, extra_bytes, stack_bytes, _, tree in massif.snapshots:
        usage = finder.usage(tree.child_counts, tree.sizes, tree.label_ids) if tree else None
        snapshot = Snapshot(
            time=time,
            heap_bytes=heap_bytes,
            extra_bytes=extra_bytes,
            stack_bytes=stack_bytes,
            stacks=builder.table,
            changes=None if usage is None else usage - base_usage,
            base=base,
        )
        snapshots.append(snapshot)
        if usage is not None:
            base, base_usage = snapshot, usage
    # Massif marks a peak only before a free, so it misses one at the end of a program that stops freeing.
    peak = max(snapshots, key=lambda snapshot: (snapshot.total_bytes, snapshot.has_tree))
    marked = [snapshot for snapshot, entry in zip(snapshots, massif.snapshots, strict=True) if entry.kind == "peak"]
    if marked and marked[-1].total_bytes * _PEAK_INACCURACY >= peak.total_bytes:
        peak = marked[-1]
    pid = re.search(r"massif\.out\.(\d{1,9})\Z", name)
    process = Process(
        pid=int(pid[1]) if pid else 0,
        command=tuple(_text(massif.command).split(" ")) if massif.command else (),
        snapshots=tuple(snapshots),
        peak=peak,
        end=snapshots[-1],
        peak_is_sampled=peak not in marked,
        caveats=(cut_caveat(massif),) if massif.is_cut else (),
    )
    options = _text(b" ".join(massif.descriptions)).split()
    return Profile(
        stacks=builder.table,
        processes=(process,),
        time_unit=massif.time_unit,
        options=() if options == ["(none)"] else tuple(options),
        pages_as_heap=any(_text(labels[root]) == PAGES_ROOT for root in roots),
    )


def parse_frame(label: str) -> Frame:
    """From `0x4005F4: grow(int) (buffer.c:12)`, `0x4005F4: grow (in /lib/libbuffer.so)`, `0x4005F4: ???` and such."""
    if _SMALL_PLACES.match(label):
        return BELOW_THRESHOLD_FRAME
    prefix = _ADDRESS.match(label)
    assert prefix  # all of it is optional
    function, address = " " + label[prefix.end() :], int(prefix[1] or "0", 16)
    file, line, module = "", 0, ""
    opening = _opening_parenthesis(function)
    place = function[opening + 2 : -1]
    if opening >= 0 and (number := _LINE.search(function[-12:])):
        function, file, line = function[:opening], place.rpartition(":")[0], int(number[1])
    elif opening >= 0 and place.startswith(("in ", "within ", "/", "???")):  # the last two are heaptrack's
        function, module = function[:opening], place.removeprefix("within ").removeprefix("in ").removeprefix("???")
    function = function.strip()
    if function in _FIXED_FRAMES:
        return _FIXED_FRAMES[function]
    kind = FrameKind.PYTHON if file.endswith(".py") or file.startswith("<") else FrameKind.NATIVE
    return Frame("" if function == "???" else function, file, line, module, address, kind)


def _opening_parenthesis(text: str) -> int:
    """Where the ` (` of a final parenthesis stands, or -1. Both paths and C++ names may hold others."""
    opening, unclosed, end = len(text), 0, len(text)
    while text.endswith(")") and (opening := text.rfind("(", 0, opening)) > 0:
        unclosed += text.count(")", opening, end) - 1
        end = opening
        if unclosed <= 0:
            return opening - 1 if text[opening - 1] == " " else -1
    return -1


def _text(raw: bytes) -> str:
    return raw.strip().decode(errors="surrogateescape")
