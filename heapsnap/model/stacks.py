"""All the stacks of a profile, stored as a call tree."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence

from heapsnap.model.frame import Frame, FrameKind
from heapsnap_ext.model.call_tree import CallTreeBuilder

MAX_DEPTH = 65_536  # readers refuse deeper stacks; a recorded one has at most 1,024 frames and those inlined in them


class StackTable:
    """A stack is an index: its innermost frame is `frames[frame_ids[stack]]`, and its callers are `parents[stack]`.

    Stack 0 is the empty stack, whose two entries mean nothing. A parent always comes before its children, so one
    pass in either direction visits the tree.
    """

    def __init__(self, frames: list[Frame], parents: array[int], frame_ids: array[int]) -> None:
        self.frames = frames
        self.parents = parents
        self.frame_ids = frame_ids

    def __len__(self) -> int:
        return len(self.parents)

    def traceback(self, stack: int) -> tuple[Frame, ...]:
        """The stack's frames, outermost first."""
        frames = []
        while stack:
            frames.append(self.frames[self.frame_ids[stack]])
            stack = self.parents[stack]
        return tuple(reversed(frames))

    def first_on_line(self) -> array[int]:
        """For each frame, the first that reads the same: calls on one line differ only in their addresses."""
        firsts: dict[object, int] = {}
        stand_ins = array("I", range(len(self.frames)))
        for index, frame in self.native_frames():
            stand_ins[index] = firsts.setdefault(frame[:4] if frame.function else frame, index)
        return stand_ins

    def native_frames(self) -> list[tuple[int, Frame]]:
        """With their indices, inlined ones included. A Python program has few of them among very many."""
        last_kind = FrameKind.INLINED
        return [(index, frame) for index, frame in enumerate(self.frames) if frame.kind <= last_kind]


class StackTableBuilder:
    """Fills its `table`, in which equal frames and equal stacks stand once. Indices never change."""

    def __init__(self) -> None:
        self._frame_ids: dict[Frame, int] = {}
        self.tree = CallTreeBuilder()
        self.table = StackTable([], self.tree.parents, self.tree.frame_ids)

    def frame_id(self, frame: Frame) -> int:
        index = self._frame_ids.setdefault(frame, len(self._frame_ids))
        if index == len(self.table.frames):
            self.table.frames.append(frame)
        return index

    def add(self, frames: Iterable[Frame], parent: int = 0) -> int:
        """The stack of these frames, outermost first."""
        for frame in frames:
            parent = self.tree.child(parent, self.frame_id(frame))
        return parent

    def add_table(self, table: StackTable, replacements: Iterable[Sequence[Frame]] | None = None) -> array[int]:
        """Copies a table and returns each stack's new index, for `Usage.regroup`.

        `replacements` gives, for each of the table's frames, the frames (none, or outermost first) to put in its place.
        """
        if replacements is None:
            known = self._frame_ids.get  # a merge meets the same frames in every profile
            frame_ids = [known(frame) or self.frame_id(frame) for frame in table.frames]
            return self.tree.graft(table.parents, table.frame_ids, frame_ids)
        chains = [[*map(self.frame_id, chain)] for chain in replacements]
        return self.tree.graft(table.parents, table.frame_ids, chains)
