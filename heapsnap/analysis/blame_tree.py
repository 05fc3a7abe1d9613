"""The trees of `heapsnap print`: stacks that are cut at the blamed frame, with library calls folded."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.code_kinds import CodeKind, starts_rust_code
from heapsnap.analysis.frame_ranks import FOCUSED, HIDDEN, RANKS
from heapsnap.analysis.outline import is_main, parents_up_to
from heapsnap.model import Frame, Usage
from heapsnap_ext.analysis.attribution import strongest_frames, translate
from heapsnap_ext.analysis.folding import FoldedTree, stacks_ending_at, sums_with_callees
from heapsnap_ext.model.call_tree import CallTreeBuilder
from heapsnap_ext.model.caller_tree import CallerTree


class Nodes(NamedTuple):
    """One entry for each node, parents first. The first is the root."""

    child_counts: array[int]
    sizes: array[int]
    keys: array[int]  # for `BlameTree.frame`; or, for a sum of siblings below the threshold, minus their number


class BlameTree:
    """Follows the blame's focus and hidden frames. With `is_full`, every other frame is there and none is folded."""

    def __init__(self, blame: Blame, *, is_full: bool) -> None:
        stacks, frame_ranks = blame.stacks, blame.frame_ranks
        self._blame, count = blame, len(stacks.frames)
        parents = parents_up_to(stacks, lambda frame: is_main(frame) or starts_rust_code(frame))
        in_focus = bytes(map(FOCUSED.__eq__, frame_ranks.ranks))
        ranks, ranks_in_loop = bytearray(frame_ranks.without_focus), bytes(count)
        if is_full:
            ranks = bytearray(rank != HIDDEN for rank in ranks)
            innermost = strongest_frames(stacks.parents, stacks.frame_ids, bytes(ranks[:count]) + b"\0", count)
            blamed = blame.blamed if blame.focus else innermost
        else:
            blamed, ranks_in_loop = blame.blamed, frame_ranks.is_loop.replace(b"\1", bytes([RANKS[CodeKind.LIBRARY]]))
            kinds = frame_ranks.kinds
            named = {frame.module for frame_id, frame in stacks.native_frames() if kinds[frame_id] is CodeKind.PROGRAM}
            import_kind = CodeKind.IMPORT  # an enumeration's attribute is slow to get
            for frame_id, frame in enumerate(stacks.frames):
                # Neither the steps of an import nor a program's nameless parts are worth a row between others.
                if kinds[frame_id] is import_kind or (not frame.function and frame.module in named):
                    ranks[frame_id] = HIDDEN
        self._tree = FoldedTree(parents, stacks.frame_ids, bytes(ranks[:count]), ranks_in_loop, in_focus)
        self._nodes = translate(stacks_ending_at(stacks.parents, stacks.frame_ids, blamed), self._tree.nodes)

    def frame(self, key: int) -> tuple[Frame, bool]:
        """The node's frame, and whether the node also stands for the library calls inside that."""
        is_folded, frame_id = divmod(key, len(self._blame.stacks.frames))
        return self._blame.stacks.frames[frame_id], bool(is_folded)

    def bottom_up(self, usage: Usage, threshold_bytes: int) -> Callable[[int], Nodes]:
        """For any number of levels: the blamed frames, and below each its callers."""
        tree = CallerTree(self._tree.parents, self._tree.frame_ids, self._stand_ins, self._by_node(usage))
        return lambda levels: Nodes(*tree.outline(threshold_bytes, levels))

    def top_down(self, usage: Usage, threshold_bytes: int) -> Callable[[int], Nodes]:
        """For any number of levels: the outermost frames, and below each what it calls."""
        calls, moved = self._calls
        sizes = sums_with_callees(calls.parents, self._by_node(usage).regroup(moved))
        children: dict[int, list[int]] = {}
        for node, size_bytes in enumerate(sizes):
            if size_bytes and node and sizes[calls.parents[node]] >= threshold_bytes:
                children.setdefault(calls.parents[node], []).append(node)

        def outline(levels: int) -> Nodes:
            nodes = Nodes(array("I"), array("q"), array("q"))
            pending = [(sizes[0], 0, 0)]  # bytes, the node or minus a number of small ones, and the level
            while pending:
                size_bytes, node, level = pending.pop()
                own = children.get(node, []) if level < levels else []
                shown = [(sizes[child], child, level + 1) for child in own if sizes[child] >= threshold_bytes]
                if small := [sizes[child] for child in own if sizes[child] < threshold_bytes]:
                    shown.append((sum(small), -len(small), level + 1))
                nodes.child_counts.append(len(shown))
                nodes.sizes.append(size_bytes)
                nodes.keys.append(calls.frame_ids[node] if node > 0 else node)
                pending += sorted(shown)
            return nodes

        return outline

    def _by_node(self, usage: Usage) -> Usage:
        if self._blame.focus:
            usage = Usage.from_rows(row for row in usage if self._blame.groups[row[0]])
        return usage.regroup(self._nodes)

    @cached_property
    def _stand_ins(self) -> array[int]:
        """Frames on one line are one row, and so are folded runs that begin in one function."""
        stacks = self._blame.stacks
        firsts: dict[object, int] = {}
        folded = (
            firsts.setdefault(frame[:2] if frame.function else frame.module, key)
            for key, frame in enumerate(stacks.frames, len(stacks.frames))
        )
        return stacks.first_on_line() + array("I", folded)

    @cached_property
    def _calls(self) -> tuple[CallTreeBuilder, array[int]]:
        calls = CallTreeBuilder()
        return calls, calls.graft(self._tree.parents, self._tree.frame_ids, self._stand_ins.tolist())
