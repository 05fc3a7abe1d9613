"""A snapshot that is quick to take, because its stacks get their names when they are first wanted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heapsnap.api.calls import api_call
from heapsnap.api.cells import CellNames
from heapsnap.api.results import Snapshot
from heapsnap.model import StackTable, Usage

Namer = Callable[[Usage], tuple[StackTable, Usage]]  # from an engine's own stack numbers to those of a table


class DeferredSnapshot(Snapshot):
    """It has no cached properties: on 3.11 those hold a lock of their own, which would come before the API's."""

    @classmethod
    def of(cls, usage: Usage, namer: Namer, **totals: Any) -> Snapshot:
        snapshot = cls.__new__(cls)
        vars(snapshot).update(totals, _unnamed=(usage, namer), _named=None)
        return snapshot

    @api_call
    def _heap(self) -> tuple[StackTable, Usage]:
        fields = vars(self)
        if fields["_named"] is None:
            usage, namer = fields["_unnamed"]
            fields["_named"] = namer(usage)
        named: tuple[StackTable, Usage] = fields["_named"]
        return named

    @property
    def stacks(self) -> StackTable:
        return self._heap()[0]

    @property
    def changes(self) -> Usage:
        return self._heap()[1]

    usage = changes

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles leave the engine behind."""
        return object.__new__, (Snapshot,), {name: getattr(self, name) for name in self.__dataclass_fields__}


class TableCopier:
    """Gives out a table that is still growing. Trees keep views of its columns, so each size gets its own copy."""

    def __init__(self, growing: StackTable, cells: CellNames) -> None:
        self._growing, self._cells = growing, cells
        self._latest: StackTable | None = None

    def copy(self) -> StackTable:
        growing = self._growing
        if self._latest is None or len(self._latest) != len(growing):
            latest = growing.copy()
            self._cells.rename(latest.frames)
            self._latest = latest
        return self._latest
