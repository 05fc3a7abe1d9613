"""An allocation tree flattened for printing."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping
from typing import NamedTuple

from heapsnap.model.frame import Frame, FrameKind
from heapsnap.model.snapshot import Snapshot
from heapsnap.model.stacks import StackTable
from heapsnap_ext.model.call_tree import without_callers
from heapsnap_ext.model.caller_tree import CallerTree
from heapsnap_ext.model.usage import Usage


class Outline(NamedTuple):
    """One entry for each node, parents first. A label is all that follows the node's size, leading space included."""

    child_counts: array[int]
    sizes: array[int]
    label_ids: array[int]
    labels: Mapping[int, bytes]


class Wording(NamedTuple):
    root: str
    frame: Callable[[Frame], str]
    small_places: Callable[[int], str]  # for so many siblings below the threshold


class RunningUsage:
    """Gives the usages of many snapshots without keeping them, as `Snapshot.usage` would. Fastest in time order."""

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._usage = Usage()

    def at(self, snapshot: Snapshot) -> Usage:
        added, taken = snapshot.changes_since(self._snapshot)
        is_whole = len(added) == 1 and not (taken or self._usage)
        self._snapshot, self._usage = snapshot, added[0] if is_whole else Usage.sum([self._usage, *added], taken)
        return self._usage


class Outliner:
    """Outlines snapshots as Massif does: down to a native `main`, with small siblings summed in one leaf."""

    def __init__(self, stacks: StackTable, wording: Wording, threshold: float) -> None:
        """`threshold` is a percentage of a snapshot's total."""
        self._stacks, self._wording, self._threshold = stacks, wording, threshold
        self._parents = parents_up_to(stacks, is_main)
        self._stand_ins = array("I", range(len(stacks.frames)))
        self._labels = {len(stacks.frames): f" {wording.root}".encode()}
        self._usages = RunningUsage()

    def outline(self, snapshot: Snapshot) -> Outline:
        tree = CallerTree(self._parents, self._stacks.frame_ids, self._stand_ins, self._usages.at(snapshot))
        child_counts, sizes, label_ids = tree.outline(threshold_bytes(snapshot.total_bytes, self._threshold))
        frames, wording = self._stacks.frames, self._wording
        label_ids[0] = len(frames)
        for label_id in set(label_ids).difference(self._labels):
            text = wording.frame(frames[label_id]) if label_id >= 0 else wording.small_places(-label_id)
            self._labels[label_id] = f" {text}".encode()
        return Outline(child_counts, sizes, label_ids, self._labels)


def threshold_bytes(total_bytes: int, percentage: float) -> int:
    return min(int(total_bytes * percentage / 100) if total_bytes else 1, 1 << 62) if percentage else 0


def is_main(frame: Frame) -> bool:
    return frame.function == "main" and frame.kind == FrameKind.NATIVE


def parents_up_to(stacks: StackTable, is_outermost: Callable[[Frame], bool]) -> array[int]:
    """The table's parents, but with no callers for the native frames that pass the test."""
    marks = bytearray(len(stacks.frames))
    for index, frame in stacks.native_frames():
        marks[index] = is_outermost(frame)
    return without_callers(stacks.parents, stacks.frame_ids, bytes(marks))
