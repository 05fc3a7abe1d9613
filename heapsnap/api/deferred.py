"""A snapshot that is quick to take, because its stacks get their names when they are first wanted."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from heapsnap.model import Snapshot, StackTable, Usage
from heapsnap_ext.base.unrecorded import unrecorded

Namer = Callable[[Usage], tuple[StackTable, Usage]]  # from an engine's own stack numbers to those of a table


class DeferredSnapshot(Snapshot):
    @classmethod
    def of(cls, usage: Usage, namer: Namer, **totals: Any) -> Snapshot:
        snapshot = cls.__new__(cls)
        vars(snapshot).update(totals, _unnamed=(usage, namer))
        return snapshot

    @cached_property
    @unrecorded
    def _named(self) -> tuple[StackTable, Usage]:
        usage, namer = vars(self)["_unnamed"]
        named: tuple[StackTable, Usage] = namer(usage)
        return named

    @cached_property
    def stacks(self) -> StackTable:
        return self._named[0]

    @cached_property
    def changes(self) -> Usage:
        return self._named[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles leave the engine behind."""
        return object.__new__, (Snapshot,), {name: getattr(self, name) for name in self.__dataclass_fields__}


class TableCopier:
    """Gives out a table that is still growing. Trees keep views of its columns, so each size gets its own copy."""

    def __init__(self, growing: StackTable) -> None:
        self._growing = growing
        self._latest: StackTable | None = None

    def copy(self) -> StackTable:
        growing = self._growing
        if self._latest is None or len(self._latest) != len(growing):
            self._latest = growing.copy()
        return self._latest
