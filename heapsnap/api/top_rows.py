"""The rows of `heapsnap top` and `heapsnap diff`, as values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from heapsnap.analysis import diff
from heapsnap.analysis.blame import GROUPINGS, Blame, GroupBy, Row, Site
from heapsnap.analysis.labels import LABEL_GROUPINGS, SCAN_GROUPINGS, LabelBlame, blame_for, only_threads
from heapsnap.analysis.ranking import RANKINGS, Ranking, rank_sites
from heapsnap.errors import HeapsnapError
from heapsnap.model import Frame, Profile, StackTable, Usage
from heapsnap.model.selection import select_process
from heapsnap.text import format_bytes, plural, printable

Patterns = str | Sequence[str]
_MOST_LINES = 3


@dataclass(frozen=True, kw_only=True)
class _Place:
    name: str  # as one line; or the package, thread, pool, type or holder
    function: str
    filename: str
    lineno: int
    traceback: tuple[Frame, ...]  # when grouped by stack; outermost first
    size: int
    count: int


@dataclass(frozen=True, kw_only=True)
class TopRow(_Place):
    """`size` and `count` are of the figure that was asked for. What does not apply to that figure is None."""

    growth_bytes: int | None = None
    trend: str | None = None
    typical_bytes: int | None = None
    typical_lifetime_ns: int | None = None
    temporary_allocations: int | None = None
    regrown_bytes: int | None = None
    lines: tuple[TopRow, ...] = ()  # of a thread, a pool, a type or a holder: those that allocated most of it

    def __str__(self) -> str:
        return f"{printable(self.name)}: {format_bytes(self.size)} in {plural(self.count, 'block')}"


@dataclass(frozen=True, kw_only=True)
class TopChange(_Place):
    """`size` and `count` are the newer profile's."""

    size_diff: int
    count_diff: int

    def __str__(self) -> str:
        return f"{printable(self.name)}: {format_bytes(self.size_diff, signed=True)}, {self.count_diff:+,} blocks"


def of_heap(
    stacks: StackTable, usage: Usage, limit: int | None, group_by: GroupBy, focus: Patterns, hide: Patterns
) -> list[TopRow]:
    if group_by in SCAN_GROUPINGS and usage and not any("holder" in stacks.labels_of(each) for each in usage.stacks):
        raise HeapsnapError(
            "This snapshot has no holders or types; take it with holders=True, or use profile.top(group_by=...)."
        )
    blame = _blame(stacks, group_by, focus, hide)
    rows = blame.rows(usage, limit)
    lines = blame.lines(usage, [row.group for row in rows], _MOST_LINES) if isinstance(blame, LabelBlame) else {}
    return [_row(row, lines.get(row.group, ())) for row in rows]


def of_profile(
    profile: Profile,
    limit: int | None,
    by: str | None,
    group_by: GroupBy,
    process: int | str | None,
    focus: Patterns,
    hide: Patterns,
) -> list[TopRow]:
    by = by or ("end" if group_by in SCAN_GROUPINGS else "peak")
    _check_choice("by", by, RANKINGS)
    blame = _blame(profile.stacks, group_by, focus, hide)
    ranking = rank_sites(profile, select_process(profile, _process_name(process)), blame, by, limit)
    return [_row(row, ranking.lines.get(row.group, ()), **_details(ranking, row)) for row in ranking.rows]


def changes(
    old: Profile,
    new: Profile,
    by: str | None,
    group_by: GroupBy,
    process: int | str | None,
    focus: Patterns,
    hide: Patterns,
) -> list[TopChange]:
    _check_choice("by", by or "peak", RANKINGS)
    _check_choice("group_by", group_by, diff.MATCHINGS)
    if old is new:
        return []
    sides = diff.choose_sides(old, new, _process_name(process), by, group_by)
    found = diff.compare(*sides, group_by, focus=_each(focus), hide=_each(hide), of_growth=by == "growth")
    return [
        TopChange(
            **_place(change.site, change.new_bytes, change.new_blocks),
            size_diff=change.change_bytes,
            count_diff=change.change_blocks,
        )
        for change in found.changes
    ]


def narrowed(profile: Profile, thread: Patterns) -> Profile:
    return only_threads(profile, _each(thread)) if thread else profile


def _blame(stacks: StackTable, group_by: GroupBy, focus: Patterns, hide: Patterns) -> Blame:
    _check_choice("group_by", group_by, (*GROUPINGS, *LABEL_GROUPINGS))
    return blame_for(stacks, group_by, focus=_each(focus), hide=_each(hide))


def _details(ranking: Ranking, row: Row) -> dict[str, Any]:
    if churn := ranking.churn.get(row.group):
        names = "typical_bytes", "typical_lifetime_ns", "temporary_allocations", "regrown_bytes"
        return {name: getattr(churn, name) for name in names}
    if growth := ranking.growth.get(row.group):
        return {"growth_bytes": growth.growth_bytes, "trend": str(growth.trend)}
    return {}


def _row(row: Row, lines: Iterable[Row] = (), **details: Any) -> TopRow:
    return TopRow(**_place(row.site, row.size_bytes, row.blocks), lines=tuple(map(_row, lines)), **details)


def _place(site: Site, size: int, count: int) -> dict[str, Any]:
    names = {"name": str(site), "function": site.function, "filename": site.file, "lineno": site.line}
    return names | {"traceback": site.traceback, "size": size, "count": count}


def _process_name(process: int | str | None) -> str | None:
    return None if process is None else str(process)


def _each(patterns: Patterns) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise HeapsnapError(f"{name} cannot be {value!r}; choose from {', '.join(choices)}.")
