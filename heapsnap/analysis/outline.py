"""An allocation tree flattened for printing."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping
from typing import NamedTuple

from heapsnap.analysis.code_kinds import starts_rust_code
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


class Outliner:
    """Outlines snapshots as Massif does: down to a native `main`, with small siblings summed in one leaf."""

    def __init__(self, stacks: StackTable, wording: Wording, threshold: float, *, tidy: bool) -> None:
        """`threshold` is a percentage of a snapshot's total.

        `tidy` departs from Massif: it joins the calls that one line makes, and leaves out Rust's start-up.
        """
        self._stacks, self._wording, self._threshold = stacks, wording, threshold
        is_main = bytearray(len(stacks.frames))
        for index, frame in stacks.native_frames():
            is_main[index] = (frame.function == "main" and frame.kind == FrameKind.NATIVE) or (
                tidy and starts_rust_code(frame)
            )
        self._parents = without_callers(stacks.parents, stacks.frame_ids, bytes(is_main))
        self._stand_ins = stacks.first_on_line() if tidy else array("I", range(len(stacks.frames)))
        self._labels = {len(stacks.frames): f" {wording.root}".encode()}
        self._latest: tuple[Snapshot | None, Usage] = None, Usage()

    def outline(self, snapshot: Snapshot) -> Outline:
        """Fastest for snapshots in time order."""
        # Not `snapshot.usage`, which would stay in memory for each of many snapshots.
        added, taken = snapshot.changes_since(self._latest[0])
        is_whole = len(added) == 1 and not (taken or self._latest[1])
        usage = added[0] if is_whole else Usage.sum([self._latest[1], *added], taken)
        self._latest = snapshot, usage
        threshold_bytes = int(snapshot.total_bytes * self._threshold / 100) if snapshot.total_bytes else 1
        tree = CallerTree(self._parents, self._stacks.frame_ids, self._stand_ins, usage)
        child_counts, sizes, label_ids = tree.outline(min(threshold_bytes, 1 << 62) if self._threshold else 0)
        frames, wording = self._stacks.frames, self._wording
        label_ids[0] = len(frames)
        for label_id in set(label_ids).difference(self._labels):
            text = wording.frame(frames[label_id]) if label_id >= 0 else wording.small_places(-label_id)
            self._labels[label_id] = f" {text}".encode()
        return Outline(child_counts, sizes, label_ids, self._labels)
