"""Converts between tracemalloc's snapshots, which list each block, and ours."""

from __future__ import annotations

import sys
import tracemalloc
from array import array
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from heapsnap.analysis.statistics import DOMAIN_LABEL
from heapsnap.api.calls import api_call
from heapsnap.api.cells import CellNames
from heapsnap.api.deferred import TableCopier
from heapsnap.api.results import Snapshot
from heapsnap.collect.sources import functions_by_line
from heapsnap.model import Frame, FrameKind, StackTable, StackTableBuilder, Usage
from heapsnap.model.frame import CUT_FRAME, IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap_ext.api.trace_sums import sum_traces

Place = tuple[str, int]  # a file and a line
Places = tuple[Place, ...]
Trace = tuple[int, int, Places, int | None]  # domain, size, places innermost first, depth before any cut

_UNKNOWN_PLACE = ("<unknown>", 0)
_IMPORT_FILES = "<frozen importlib._bootstrap"
_STAND_IN_PLACES = {UNKNOWN_FRAME: _UNKNOWN_PLACE, IMPORT_FRAME: (f"{_IMPORT_FILES}>", 0)}


class _Key(NamedTuple):
    places: Places
    is_cut: bool
    domain: int


@api_call
def from_tracemalloc(snapshot: tracemalloc.Snapshot, label: str = "") -> Snapshot:
    """The same bytes and blocks on the same lines. Functions are named from the source files, where those exist."""
    places = PlaceTable()
    stacks, usage = places.name(places.sum(snapshot))
    return Snapshot(time=0, heap_bytes=usage.total_bytes, label=label, stacks=stacks, changes=usage)


@api_call
def to_tracemalloc(snapshot: Snapshot) -> tracemalloc.Snapshot:
    """Only sums are known, so the blocks of a stack share its bytes evenly."""
    traces: list[Trace] = []
    limit = 1
    for stack, size_bytes, count in snapshot.usage:
        frames = snapshot.stacks.traceback(stack)
        places = tuple(_place(frame) for frame in reversed(frames) if frame != CUT_FRAME) or (_UNKNOWN_PLACE,)
        depth, count = max(len(frames), 1), max(count, 1)  # Massif counts no blocks
        share_bytes, larger = divmod(size_bytes, count)
        domain = int(snapshot.stacks.labels_of(stack).get(DOMAIN_LABEL, 0))
        traces += [(domain, share_bytes + 1, places, depth)] * larger
        traces += [(domain, share_bytes, places, depth)] * (count - larger)
        limit = max(limit, len(places))
    return tracemalloc.Snapshot(traces, limit)


def _place(frame: Frame) -> Place:
    frame = UNKNOWN_FRAME if frame == INTERPRETER_FRAME else frame
    return _STAND_IN_PLACES.get(frame) or (frame.file or str(frame), frame.line)


def fold_imports(places: Places) -> Places:
    """As the core does, with one place for each run of the import machinery's."""
    runs = groupby(places, lambda place: place[0].startswith(_IMPORT_FILES))
    return tuple(place for is_import, run in runs for place in ([_STAND_IN_PLACES[IMPORT_FRAME]] if is_import else run))


class PlaceTable:
    """Numbers tracemalloc's stacks, and later names them. Its callers hold the API's lock."""

    def __init__(self, depth: int = MAX_DEPTH, edit: Callable[[Places], Places] = lambda places: places) -> None:
        """`edit` gives the places to keep of a stack; with none, its blocks are left out."""
        self._depth, self._edit = depth, edit
        self._numbers: dict[_Key, int | None] = {}
        self._numbered: list[_Key] = []
        self._names: _Names | None = None
        self.cells = CellNames()

    def sum(self, snapshot: tracemalloc.Snapshot) -> Usage:
        """By the stacks' numbers."""
        # The public view of the traces makes three objects for each block.
        return sum_traces(snapshot.traces._traces, self._number)  # type: ignore[attr-defined]

    def name(self, usage: Usage) -> tuple[StackTable, Usage]:
        """What `sum` gave, by the stacks of the table."""
        names, self._names = self._names, None  # they are put back only when whole
        names = names or _Names(self.cells)
        names.stacks.extend(map(names.stack, self._numbered[len(names.stacks) :]))
        self._names = names
        return names.copier.copy(), usage.regroup(names.stacks)

    def _number(self, places: Places, is_cut: bool, domain: int) -> int | None:
        key = _Key(places, is_cut, domain)
        if key not in self._numbers:
            if kept := self._edit(places):
                self._numbered.append(_Key(kept[: self._depth], is_cut or len(kept) > self._depth, domain))
            self._numbers[key] = len(self._numbered) - 1 if kept else None
        return self._numbers[key]


class _Names:
    def __init__(self, cells: CellNames) -> None:
        self._builder = StackTableBuilder({DOMAIN_LABEL: "0"})
        self.copier = TableCopier(self._builder.table, cells)
        self.stacks = array("I")  # by number
        self._frame_ids = {place: self._builder.frame_id(frame) for frame, place in _STAND_IN_PLACES.items()}
        self._functions: dict[str, dict[int, str]] = {}

    def stack(self, key: _Key) -> int:
        stack = self._builder.add([CUT_FRAME]) if key.is_cut else 0
        child, frame_ids = self._builder.tree.child, self._frame_ids
        for place in reversed(key.places):
            if place not in frame_ids:
                frame_ids[place] = self._builder.frame_id(self._frame(*place))
            stack = child(stack, frame_ids[place])
        return self._builder.labelled(stack, {DOMAIN_LABEL: str(key.domain)}) if key.domain else stack

    def _frame(self, file: str, line: int) -> Frame:
        if file not in self._functions:
            self._functions[file] = {} if sys.is_finalizing() else functions_by_line(file)  # which imports
        return Frame(self._functions[file].get(line, "???"), file, line, kind=FrameKind.PYTHON)
