"""All the stacks of a profile, stored as a call tree."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence

from heapsnap.model.frame import UNKNOWN_FRAME, Frame, FrameKind
from heapsnap_ext.model.call_tree import CallTreeBuilder

MAX_DEPTH = 65_536  # readers refuse deeper stacks; a recorded one has at most 1,024 frames and those inlined in them

Labels = tuple[tuple[str, str], ...]  # names, such as "thread", with their values; sorted by name


class StackTable:
    """A stack is an index: its innermost frame is `frames[frame_ids[stack]]`, and its callers are `parents[stack]`.

    Stack 0 is the empty stack, whose two entries mean nothing. A parent always comes before its children, so one
    pass in either direction visits the tree.

    A path stands once, except for its twins: further stacks of the same frames that carry labels, such as a thread's
    name. A twin is no stack's parent. Every other stack has the table's first set of labels, which is usually empty.
    """

    def __init__(self, frames: list[Frame], parents: array[int], frame_ids: array[int]) -> None:
        self.frames = frames
        self.parents = parents
        self.frame_ids = frame_ids
        self.label_sets: list[Labels] = [()]
        self.twins: dict[int, int] = {}  # each one's index in `label_sets`, by stack

    def labels_of(self, stack: int) -> dict[str, str]:
        return dict(self.label_sets[self.twins.get(stack, 0)])

    def copy(self) -> StackTable:
        """One that stays as it is while a builder goes on."""
        table = StackTable(self.frames[:], self.parents[:], self.frame_ids[:])
        table.label_sets, table.twins = self.label_sets[:], self.twins.copy()
        return table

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

    def __init__(self, default_labels: Mapping[str, str] | None = None) -> None:
        """`default_labels` are those of every stack that is not given others, as the main thread's name is."""
        self._frame_ids: dict[Frame, int] = {}
        self.tree = CallTreeBuilder()
        self.table = StackTable([], self.tree.parents, self.tree.frame_ids)
        self.table.label_sets[0] = tuple(sorted((default_labels or {}).items()))
        self._label_set_ids = {self.table.label_sets[0]: 0}
        self._last_frames: list[Frame] = []
        self._last_frame_ids: list[int] = []
        self._twins: dict[int, int] = {}  # by the plain stack, with its set of labels in the upper bits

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

    def labelled(self, stack: int, labels: Mapping[str, str]) -> int:
        """The stack's twin that has these labels, besides those that it has already."""
        return self.twin(stack, self.label_set_id(self.table.labels_of(stack) | dict(labels)))

    def label_set_id(self, labels: Mapping[str, str]) -> int:
        label_set = tuple(sorted(labels.items()))
        index = self._label_set_ids.setdefault(label_set, len(self._label_set_ids))
        if index == len(self.table.label_sets):
            self.table.label_sets.append(label_set)
        return index

    def twin(self, stack: int, label_set_id: int) -> int:
        """As `labelled`, but faster, and the stack's own labels are not kept."""
        table = self.table
        if stack in table.twins:
            stack = self.tree.child(table.parents[stack], table.frame_ids[stack])
        if not label_set_id:
            return stack
        key = label_set_id << 32 | stack
        if key not in self._twins:
            self._twins[key] = self.tree.twin(stack or self.add([UNKNOWN_FRAME]))
            table.twins[self._twins[key]] = label_set_id
        return self._twins[key]

    def _ids_of(self, frames: list[Frame]) -> list[int]:
        """The tables of a merge share one growing list, so only its new frames are looked up."""
        if frames is not self._last_frames:
            self._last_frames, self._last_frame_ids = frames, []
        self._last_frame_ids += map(self.frame_id, frames[len(self._last_frame_ids) :])
        return self._last_frame_ids

    def add_table(
        self, table: StackTable, replacements: Iterable[Sequence[Frame]] | None = None, *, keep_labels: bool = False
    ) -> array[int]:
        """Copies a table and returns each stack's new index, for `Usage.regroup`.

        `replacements` gives, for each of the table's frames, the frames (none, or outermost first) to put in its place.
        Without `keep_labels`, twins become one.
        """
        if keep_labels and len(self._label_set_ids) == len(self.table) == 1:
            self.table.label_sets[0] = table.label_sets[0]
            self._label_set_ids = {table.label_sets[0]: 0}
        if replacements is None:
            moved = self.tree.graft(table.parents, table.frame_ids, self._ids_of(table.frames))
        else:
            chains = [[*map(self.frame_id, chain)] for chain in replacements]
            moved = self.tree.graft(table.parents, table.frame_ids, chains)
        if keep_labels and table.twins:
            known = self._label_set_ids.get  # a merge meets the same labels in every profile
            label_set_ids = [known(labels) or self.label_set_id(dict(labels)) for labels in table.label_sets]
            for stack, label_set_id in table.twins.items():
                moved[stack] = self.twin(moved[stack], label_set_ids[label_set_id])
        return moved
