"""The allocation tree of one snapshot."""

from __future__ import annotations

from functools import cached_property

from heapsnap.model.frame import Frame
from heapsnap.model.stacks import StackTable
from heapsnap_ext.model.caller_tree import CallerTree
from heapsnap_ext.model.usage import Usage


class TreeNode:
    """Live useful bytes and blocks. The root's children are the places that allocated; any other's are its callers."""

    def __init__(self, frames: list[Frame], nodes: CallerTree, index: int) -> None:
        self._frames, self._nodes, self._index = frames, nodes, index
        frame_id, self.size_bytes, self.count = nodes.node(index)
        self.frame: Frame | None = frames[frame_id] if index else None

    @classmethod
    def root(cls, stacks: StackTable, usage: Usage) -> TreeNode:
        return cls(stacks.frames, CallerTree(stacks.parents, stacks.frame_ids, stacks.first_on_line(), usage), 0)

    @cached_property
    def children(self) -> tuple[TreeNode, ...]:
        """Largest first. They hold less than this node where a stack ends at it."""
        return tuple(TreeNode(self._frames, self._nodes, index) for index in self._nodes.children(self._index))

    def __repr__(self) -> str:
        return f"<TreeNode {self.frame or 'root'}: {self.size_bytes:,} bytes in {self.count:,} blocks>"
