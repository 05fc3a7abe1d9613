"""The model's classes as users get them, with the methods that lead to analyses, files and reports."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

from heapsnap import formats, model
from heapsnap.analysis.blame import GroupBy
from heapsnap.analysis.statistics import (
    FilterLike,
    Heap,
    KeyType,
    Statistic,
    StatisticDiff,
    apply_filters,
    compare,
    statistics,
)
from heapsnap.api import top_rows
from heapsnap.api.calls import api_call
from heapsnap.api.top_rows import TopChange, TopRow
from heapsnap.errors import HeapsnapError
from heapsnap.model.cached import UnrecordedProperty
from heapsnap.model.selection import select_snapshot

_Public = TypeVar("_Public")


class Snapshot(model.Snapshot):
    """The heap at one instant: totals, and the live blocks by stack."""

    @api_call
    def top(
        self,
        limit: int | None = None,
        *,
        group_by: GroupBy = "line",
        focus: str | Sequence[str] = (),
        hide: str | Sequence[str] = (),
    ) -> list[TopRow]:
        """The live blocks as `heapsnap top` ranks them: on the user's line, even if a library allocated them."""
        return top_rows.of_heap(*self._heap(), limit, group_by, focus, hide)

    @api_call
    def statistics(self, key_type: KeyType = "lineno", cumulative: bool = False) -> list[Statistic]:
        """Live bytes and blocks by "lineno", "function", "filename" or "traceback", largest first.

        A block counts for its innermost frame or, if `cumulative`, once for each place in its stack.
        """
        return statistics(self._heap(), key_type, cumulative)

    @api_call
    def compare_to(self, old: Snapshot, key_type: KeyType = "lineno", cumulative: bool = False) -> list[StatisticDiff]:
        """As `statistics`, with the change since an older snapshot of any profile. The largest change comes first."""
        return compare(self._heap(), old._heap(), key_type, cumulative)

    @api_call
    def filter_traces(self, filters: Iterable[FilterLike]) -> Snapshot:
        """The blocks that match some inclusive filter, if there is one, and no exclusive one. Useful bytes only."""
        usage = apply_filters(self._heap(), filters)
        return Snapshot(
            time=self.time,
            elapsed_ns=self.elapsed_ns,
            heap_bytes=usage.total_bytes,
            label=self.label,
            stacks=self.stacks,
            changes=usage,
        )

    def _heap(self) -> Heap:
        if self.heap_bytes and not self.has_tree:
            raise HeapsnapError("Massif kept no tree for this snapshot; choose one whose `has_tree` is true.")
        return self.stacks, self.usage


class Process(model.Process):
    """One process, from a fork or an exec to its exit or the next exec."""

    snapshots: tuple[Snapshot, ...]
    peak: Snapshot
    end: Snapshot


class Profile(model.Profile):
    """Every process of a run, or of several merged runs."""

    processes: tuple[Process, ...]
    _builds_result: ClassVar[bool] = False

    @UnrecordedProperty
    @api_call
    def combined(self) -> Process:
        """The run as one process."""
        return _public_process(super().combined)

    @property
    def largest(self) -> Process:
        """The process with the highest peak."""
        return _turn_into(Process, super().largest)

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return self.combined.snapshots

    @property
    def peak(self) -> Snapshot:
        return self.combined.peak

    @property
    def end(self) -> Snapshot:
        return self.combined.end

    @api_call
    def snapshot(self, name: str) -> Snapshot:
        """The latest snapshot with this label; or "peak", "end" or a number."""
        return _turn_into(Snapshot, select_snapshot(self.combined, name))

    @api_call
    def top(
        self,
        limit: int | None = None,
        *,
        by: str | None = None,
        group_by: GroupBy = "line",
        process: int | str | None = None,
        thread: str | Sequence[str] = (),
        focus: str | Sequence[str] = (),
        hide: str | Sequence[str] = (),
    ) -> list[TopRow]:
        """The rows of `heapsnap top`, whose options these are."""
        return top_rows.of_profile(top_rows.narrowed(self, thread), limit, by, group_by, process, focus, hide)

    @api_call
    def compare_to(
        self,
        old: Profile,
        *,
        by: str | None = None,
        group_by: GroupBy = "function",
        process: int | str | None = None,
        thread: str | Sequence[str] = (),
        focus: str | Sequence[str] = (),
        hide: str | Sequence[str] = (),
    ) -> list[TopChange]:
        """The rows of `heapsnap diff`, whose options these are. The largest change comes first."""
        sides = top_rows.narrowed(old, thread), top_rows.narrowed(self, thread)
        return top_rows.changes(*sides, by, group_by, process, focus, hide)

    @api_call
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .hs file, atomically. It replaces only another profile."""
        from heapsnap.formats import hs

        hs.save(self, path)

    @api_call
    def summary(self) -> str:
        """The text that `heapsnap run` ends with."""
        from heapsnap.reports.summary import summary

        return summary(self, builds_result=self._builds_result)

    @api_call
    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(self.summary())

    @api_call
    def _repr_html_(self) -> str:
        from heapsnap.reports.notebook import summary_html

        return summary_html(self, builds_result=self._builds_result)


class CellProfile(Profile):
    """Of a notebook's cell. What a cell mainly makes is its result, and no leak."""

    _builds_result = True


@api_call
def load(path: str | os.PathLike[str]) -> Profile:
    """The profile in a .hs or massif.out file."""
    return public_profile(formats.load(path))


def public_profile(profile: model.Profile, public: type[Profile] = Profile) -> Profile:
    """For a profile that nothing else refers to."""
    vars(profile).pop("combined", None)
    for process in profile.processes:
        _public_process(process)
    return _turn_into(public, profile)


def _public_process(process: model.Process) -> Process:
    for snapshot in (*process.snapshots, process.peak, process.end):
        _turn_into(Snapshot, snapshot)
    return _turn_into(Process, process)


def _turn_into(public: type[_Public], value: Any) -> _Public:
    """In place, since snapshots refer to one another. The classes add only methods."""
    if not isinstance(value, public):
        object.__setattr__(value, "__class__", public)
    turned: _Public = value
    return turned
