"""The heap at one instant."""

from __future__ import annotations

from dataclasses import dataclass, field

from heapsnap.model.cached import UnrecordedProperty
from heapsnap.model.stacks import StackTable
from heapsnap.model.tree import TreeNode
from heapsnap_ext.model.usage import Usage


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    """Totals, and the live blocks by stack."""

    time: int  # in the profile's time unit, since the process began
    elapsed_ns: int | None = None  # wall time since the run began; Massif's files have none
    heap_bytes: int  # useful bytes: what the program asked for
    extra_bytes: int = 0  # the allocator's bookkeeping and padding
    stack_bytes: int = 0
    mapped_bytes: int = 0  # address space that the program mapped itself; not part of the heap
    rss_bytes: int = 0  # 0 where it was not measured
    unseen_bytes: int = 0  # resident anonymous memory that no recorded allocator owns; not part of the heap
    label: str = ""
    stacks: StackTable = field(repr=False)
    # Live bytes and blocks by stack, less those of `base`. None where the source kept no tree.
    changes: Usage | None = field(default=None, repr=False)
    # The process's latest earlier snapshot that has a tree, or None if `changes` starts from an empty heap.
    base: Snapshot | None = field(default=None, repr=False)

    @property
    def total_bytes(self) -> int:
        return self.heap_bytes + self.extra_bytes + self.stack_bytes

    @property
    def has_tree(self) -> bool:
        return self.changes is not None

    @UnrecordedProperty
    def usage(self) -> Usage:
        """Live useful bytes and blocks by stack; empty without a tree."""
        return Usage.sum(self.changes_since(None)[0])

    @UnrecordedProperty
    def tree(self) -> TreeNode:
        """The allocation tree: below its root the places that allocated, and below each place its callers."""
        return TreeNode.root(self.stacks, self.usage)

    def changes_since(self, earlier: Snapshot | None) -> tuple[list[Usage], list[Usage]]:
        """What to add to the earlier snapshot's usage, and what to take from it, to get this one's."""
        added: list[Usage] = []
        snapshot: Snapshot | None = self
        while snapshot is not None and snapshot.changes is not None:
            if snapshot is earlier:
                return added, []
            if earlier is None and "usage" in vars(snapshot):
                return [*added, snapshot.usage], []
            added.append(snapshot.changes)
            snapshot = snapshot.base
        return added, earlier.changes_since(None)[0] if earlier else []
