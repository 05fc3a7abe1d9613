"""Sums, compares and filters snapshots as tracemalloc does.

The rows are those of the commands, from the same `SiteTable`. Only the meaning is tracemalloc's: a block counts for its
innermost frame, not the blamed one, and lines match by their numbers, not across builds as in `diff`.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import total_ordering
from itertools import repeat
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

from heapsnap.analysis.blame import GroupBy, Site, SiteTable, place_of
from heapsnap.errors import HeapsnapError
from heapsnap.model.frame import IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME, Frame
from heapsnap.model.stacks import StackTable, StackTableBuilder
from heapsnap.text import format_bytes, plural, printable
from heapsnap_ext.analysis.stack_sums import Mark, select_stacks, sum_by_frame
from heapsnap_ext.model.usage import Usage

KeyType = Literal["lineno", "function", "filename", "traceback"]

_GROUPINGS: dict[str, GroupBy] = {"lineno": "line", "function": "function", "filename": "file", "traceback": "stack"}
DOMAIN_LABEL = "domain"
_FILTER_DEFAULTS = {"inclusive": True, "filename_pattern": "*", "lineno": None, "all_frames": False, "domain": None}
# What tracemalloc calls the files of the frames that have none here.
_STAND_IN_FILES = {
    IMPORT_FRAME: ("<frozen importlib._bootstrap>", "<frozen importlib._bootstrap_external>"),
    INTERPRETER_FRAME: ("<unknown>",),
    UNKNOWN_FRAME: ("<unknown>",),
}


@total_ordering
class Statistic:
    """The live bytes and blocks of one line, function, file or stack."""

    __slots__ = ("_stack", "_stacks", "count", "size")

    def __init__(self, stacks: StackTable, stack: int, size: int, count: int) -> None:
        self._stacks, self._stack, self.size, self.count = stacks, stack, size, count

    @property
    def traceback(self) -> tuple[Frame, ...]:
        """Outermost first. It is one frame, unless the grouping is by traceback."""
        return self._stacks.traceback(self._stack) or (UNKNOWN_FRAME,)

    @property
    def frame(self) -> Frame:
        """The innermost frame."""
        return self._stacks.frames[self._stacks.frame_ids[self._stack]] if self._stack else UNKNOWN_FRAME

    @property
    def filename(self) -> str:
        return self.frame.file

    @property
    def lineno(self) -> int:
        return self.frame.line

    @property
    def function(self) -> str:
        return self.frame.function

    def _order(self) -> tuple[object, ...]:
        return self.size, self.count, self.traceback

    def __eq__(self, other: object) -> bool:
        return self._order() == other._order() if type(other) is type(self) else NotImplemented

    def __lt__(self, other: Statistic) -> bool:
        return self._order() < other._order() if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._order())

    def _place(self) -> str:
        frame = self.frame
        if not frame.file:
            return printable(str(frame))
        place = frame.location if frame.line else frame.file
        return printable(f"{place} in {frame.function}" if frame.function else place)

    def __str__(self) -> str:
        return f"{self._place()}: {format_bytes(self.size)} in {plural(self.count, 'block')}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


class StatisticDiff(Statistic):
    """`size` and `count` are the newer snapshot's."""

    __slots__ = ("count_diff", "size_diff")

    def __init__(self, stacks: StackTable, stack: int, size: int, count: int, size_diff: int, count_diff: int) -> None:
        self._stacks, self._stack, self.size, self.count = stacks, stack, size, count
        self.size_diff, self.count_diff = size_diff, count_diff

    def _order(self) -> tuple[object, ...]:
        size_diff, count_diff = self.size_diff, self.count_diff
        return abs(size_diff), self.size, abs(count_diff), self.count, self.traceback, size_diff, count_diff

    def __str__(self) -> str:
        size = f"{format_bytes(self.size)} ({format_bytes(self.size_diff, signed=True)})"
        return f"{self._place()}: {size} in {plural(self.count, 'block')} ({self.count_diff:+,})"


class Filter(NamedTuple):
    """Keeps or drops the blocks whose innermost frame, or with `all_frames` any frame, is in a matching file."""

    inclusive: bool
    filename_pattern: str  # as for fnmatch; native code without a source file goes by its module's path
    lineno: int | None = None
    all_frames: bool = False
    domain: int | None = None  # only for blocks that come from tracemalloc


class FilterLike(Protocol):
    """A `Filter`, or tracemalloc's `Filter` or `DomainFilter`."""

    @property
    def inclusive(self) -> bool: ...
    @property
    def domain(self) -> int | None: ...


Heap = tuple[StackTable, Usage]


def statistics(heap: Heap, key_type: KeyType, cumulative: bool) -> list[Statistic]:
    table, (usage,) = _group([heap], key_type, cumulative)
    rows = sorted(usage, key=itemgetter(1, 2), reverse=True)
    return [Statistic(table, stack, size, count) for stack, size, count in rows]


def compare(new_heap: Heap, old_heap: Heap, key_type: KeyType, cumulative: bool) -> list[StatisticDiff]:
    table, (new, old) = _group([new_heap, old_heap], key_type, cumulative)
    before = dict(zip(old.stacks, zip(old.sizes, old.counts, strict=True), strict=True))
    rows = [
        (abs(size - old_size), size, abs(count - old_count), count, stack, size - old_size, count - old_count)
        for (stack, size, count), (old_size, old_count) in zip(
            new, map(before.pop, new.stacks, repeat((0, 0))), strict=True
        )
    ]
    rows += [(size, 0, count, 0, stack, -size, -count) for stack, (size, count) in before.items()]
    rows.sort(reverse=True)
    return [
        StatisticDiff(table, stack, size, count, size_diff, count_diff)
        for _, size, _, count, stack, size_diff, count_diff in rows
    ]


def _group(heaps: Sequence[Heap], key_type: KeyType, cumulative: bool) -> tuple[StackTable, list[Usage]]:
    """The heaps over one new table, whose stacks are the groups."""
    if key_type not in _GROUPINGS:
        raise HeapsnapError(f"Cannot group by {key_type!r}; choose lineno, function, filename or traceback.")
    if cumulative and key_type == "traceback":
        raise HeapsnapError("Tracebacks cannot be cumulative; group by lineno, function or filename.")
    builder, sites, group_by = StackTableBuilder(), SiteTable(), _GROUPINGS[key_type]
    examples: dict[int, Frame] = {}

    def group_of(frame: Frame) -> int:
        group = sites.group(place_of(frame, group_by), frame)
        examples.setdefault(group, frame)
        return group

    tables = dict.fromkeys(table for table, _ in heaps)
    groups = {table: array("I", map(group_of, [*table.frames, UNKNOWN_FRAME])) for table in tables}
    frames = {group: _frame_of(sites.sites[group], example, group_by) for group, example in examples.items()}
    if key_type == "traceback":
        moved = {table: builder.add_table(table, ([frames[group]] for group in groups[table][:-1])) for table in tables}
        return builder.table, [usage.regroup(moved[table]) for table, usage in heaps]
    stacks = array("I", [0, *(builder.add([frame]) for frame in frames.values())])
    sums = (sum_by_frame(table.parents, table.frame_ids, groups[table], usage, cumulative) for table, usage in heaps)
    return builder.table, [usage.regroup(stacks) for usage in sums]


def _frame_of(site: Site, example: Frame, group_by: GroupBy) -> Frame:
    """Code without a source file has only its module, and then its name or its offset, to go by."""
    if group_by == "file" and example.location:
        return Frame("", site.file or site.module)
    return example._replace(function=site.function, line=site.line, address=0) if example.function else example


def apply_filters(heap: Heap, filters: Iterable[FilterLike]) -> Usage:
    """What matches some inclusive filter, if there is one, and no exclusive filter."""
    table, usage = heap
    # A DomainFilter has no pattern, and so matches every file.
    known = [Filter._make(getattr(each, *field) for field in _FILTER_DEFAULTS.items()) for each in filters]
    if inclusive := [each for each in known if each.inclusive]:
        usage -= _matching_none(table, usage, inclusive)
    return _matching_none(table, usage, [each for each in known if not each.inclusive])


def _matching_none(table: StackTable, usage: Usage, filters: list[Filter]) -> Usage:
    for domain in {each.domain for each in filters}:
        rows = usage if domain is None else _in_domain(table, usage, domain)
        usage -= _matching(table, rows, [each for each in filters if each.domain == domain])
    return usage


def _in_domain(table: StackTable, usage: Usage, domain: int) -> Usage:
    if DOMAIN_LABEL not in table.labels_of(0):
        raise HeapsnapError("Only tracemalloc has domains; filter by file, or trace with tracer='tracemalloc'.")
    return Usage.from_rows(row for row in usage if table.labels_of(row[0]).get(DOMAIN_LABEL) == str(domain))


def _matching(table: StackTable, usage: Usage, filters: list[Filter]) -> Usage:
    frames = [*table.frames, UNKNOWN_FRAME]
    marks = bytearray(len(frames))
    paths = [_STAND_IN_FILES.get(frame) or (frame.file or frame.module,) for frame in frames]
    for each in filters:
        matching = {names for names in set(paths) if any(fnmatchcase(name, each.filename_pattern) for name in names)}
        for index, names in enumerate(paths):
            if names in matching and each.lineno in (None, frames[index].line):
                marks[index] = max(marks[index], Mark.ANYWHERE if each.all_frames else Mark.INNERMOST)
    return select_stacks(table.parents, table.frame_ids, bytes(marks), usage)
