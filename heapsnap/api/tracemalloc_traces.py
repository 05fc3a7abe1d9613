"""Converts between tracemalloc's snapshots, which list each block, and ours."""

from __future__ import annotations

import threading
import tracemalloc
from array import array
from collections import deque
from collections.abc import Callable

from heapsnap.api.deferred import TableCopier
from heapsnap.collect.sources import functions_by_line
from heapsnap.model import Frame, FrameKind, Snapshot, StackTable, StackTableBuilder, Usage
from heapsnap.model.frame import CUT_FRAME, UNKNOWN_FRAME
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap_ext.api.trace_sums import sum_traces
from heapsnap_ext.base.unrecorded import unrecorded

Place = tuple[str, int]  # a file and a line
Places = tuple[Place, ...]
Trace = tuple[int, int, Places, int | None]  # domain, size, places innermost first, depth before any cut

_UNKNOWN_PLACE = ("<unknown>", 0)


@unrecorded
def from_tracemalloc(snapshot: tracemalloc.Snapshot, label: str = "") -> Snapshot:
    """The same bytes and blocks on the same lines. Functions are named from the source files, where those exist."""
    places = PlaceTable()
    stacks, usage = places.name(places.sum(snapshot))
    return Snapshot(time=0, heap_bytes=usage.total_bytes, label=label, stacks=stacks, changes=usage)


@unrecorded
def to_tracemalloc(snapshot: Snapshot) -> tracemalloc.Snapshot:
    """Only sums are known, so the blocks of a stack share its bytes evenly."""
    traces: list[Trace] = []
    limit = 1
    for stack, size_bytes, count in snapshot.usage:
        frames = snapshot.stacks.traceback(stack)
        places = tuple(_place(frame) for frame in reversed(frames) if frame != CUT_FRAME) or (_UNKNOWN_PLACE,)
        depth, count = max(len(frames), 1), max(count, 1)  # Massif counts no blocks
        share_bytes, larger = divmod(size_bytes, count)
        traces += [(0, share_bytes + 1, places, depth)] * larger + [(0, share_bytes, places, depth)] * (count - larger)
        limit = max(limit, len(places))
    return tracemalloc.Snapshot(traces, limit)


def _place(frame: Frame) -> Place:
    return _UNKNOWN_PLACE if frame == UNKNOWN_FRAME else (frame.file or str(frame), frame.line)


class PlaceTable:
    """Numbers tracemalloc's stacks, and later names them."""

    def __init__(self, depth: int = MAX_DEPTH, is_wanted: Callable[[Places], bool] = lambda places: True) -> None:
        self._depth, self._is_wanted = depth, is_wanted
        self._numbers: dict[tuple[Places, bool], int | None] = {}
        self._unnamed: deque[tuple[Places, bool]] = deque()
        self._builder = StackTableBuilder()
        self._copier = TableCopier(self._builder.table)
        self._stacks = array("I")  # by number
        self._frame_ids = {_UNKNOWN_PLACE: self._builder.frame_id(UNKNOWN_FRAME)}
        self._functions: dict[str, dict[int, str]] = {}
        self._lock = threading.RLock()

    def sum(self, snapshot: tracemalloc.Snapshot) -> Usage:
        """By the stacks' numbers."""
        with self._lock:
            # The public view of the traces makes three objects for each block.
            return sum_traces(snapshot.traces._traces, self._number)  # type: ignore[attr-defined]

    def name(self, usage: Usage) -> tuple[StackTable, Usage]:
        """What `sum` gave, by the stacks of the table."""
        with self._lock:
            while self._unnamed:
                self._stacks.append(self._stack(*self._unnamed[0]))
                self._unnamed.popleft()
            return self._copier.copy(), usage.regroup(self._stacks)

    def _number(self, places: Places, is_cut: bool) -> int | None:
        number = self._numbers.get((places, is_cut), -1)
        if number == -1:
            number = len(self._stacks) + len(self._unnamed) if self._is_wanted(places) else None
            if number is not None:
                self._unnamed.append((places[: self._depth], is_cut or len(places) > self._depth))
            self._numbers[places, is_cut] = number
        return number

    def _stack(self, places: Places, is_cut: bool) -> int:
        stack = self._builder.add([CUT_FRAME]) if is_cut else 0
        child, frame_ids = self._builder.tree.child, self._frame_ids
        for place in reversed(places):
            if place not in frame_ids:
                frame_ids[place] = self._builder.frame_id(self._frame(*place))
            stack = child(stack, frame_ids[place])
        return stack

    def _frame(self, file: str, line: int) -> Frame:
        if file not in self._functions:
            self._functions[file] = functions_by_line(file)
        return Frame(self._functions[file].get(line, "???"), file, line, kind=FrameKind.PYTHON)
