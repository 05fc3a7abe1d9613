"""Gives each stack's memory to the one frame that explains it best, and sums it by line, function, file or package."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Literal, NamedTuple

from heapsnap.analysis.code_kinds import CodeKind, code_kind_of, package_of
from heapsnap.analysis.frame_ranks import FOCUSED, HIDDEN, NO_FRAME, RANKS, FrameRanks
from heapsnap.analysis.names import plain_function, without_marks
from heapsnap.errors import HeapsnapError
from heapsnap.model import Frame, FrameKind, StackTable, Usage
from heapsnap.model.frame import INTERPRETER_FRAME, UNKNOWN_FRAME
from heapsnap.text import printable
from heapsnap_ext.analysis.attribution import (
    distinct,
    first_of_each,
    keep_where_equal,
    largest,
    translate,
)
from heapsnap_ext.model.call_tree import CallTreeBuilder

GroupBy = Literal["line", "function", "file", "package", "stack", "thread", "pool", "type", "holder"]
GROUPINGS: tuple[GroupBy, ...] = ("line", "function", "file", "package", "stack")
RankBy = Literal["size", "blocks", "change"]


class Site(NamedTuple):
    """What a row stands for. It has only the fields that the grouping tells apart. The text is the program's own."""

    function: str = ""  # or, without a file, the name of something that is not code, such as "imports"
    file: str = ""
    line: int = 0
    module: str = ""  # only where there is no file
    traceback: tuple[Frame, ...] = ()  # by stack only; outermost first
    under: Site | None = None  # for a library's line: the user's line that started the event loop which runs it

    @property
    def is_nameless(self) -> bool:
        """Whether it is stripped code, known only by module and offset."""
        return not self.file and self.function.startswith(f"{self.module.rpartition('/')[2]}+0x")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file or self.module
        return f"{self.function} ({place})" if self.function and place else self.function or place


IMPORTS, INTERPRETER = Site("imports"), Site("the interpreter")


class Row(NamedTuple):
    site: Site
    size_bytes: int
    blocks: int
    group: int  # the site's number in the `Blame` that made the row


class SiteTable:
    """Numbers sites from 1, so that those which belong in one row have one number, whatever table they come from."""

    def __init__(self) -> None:
        self.sites = [Site()]
        self._numbers: dict[object, int] = {}

    def group(self, site: Site, frame: Frame) -> int:
        """The site is the frame's, and may give the row a better name."""
        group = self._numbers.setdefault(_row_key(site._replace(under=None), frame), len(self.sites))
        if group == len(self.sites):
            self.sites.append(site)
        elif site != self.sites[group]:
            self.sites[group] = _joined(self.sites[group], site, frame)
        return group


class Blame:
    """Sorts the stacks of a table into groups, once, for any number of usages.

    Frames that match a `hide` pattern pass the blame on. With `focus` patterns, the innermost frame that matches takes
    it, and stacks without one are left out. A pattern is any part of a function's name or of a path; `*` is any text.
    """

    groups: array[int]  # by stack
    blamed: array[int]  # by stack: a frame's id, or the number of frames if there is none

    def __init__(
        self,
        stacks: StackTable,
        group_by: GroupBy = "line",
        *,
        focus: Sequence[str] = (),
        hide: Sequence[str] = (),
        must_match: bool = True,
    ) -> None:
        self.stacks = stacks
        self.group_by = group_by
        self.focus, self.hide = focus, hide
        self._frames = [*stacks.frames, UNKNOWN_FRAME]
        self.frame_ranks = FrameRanks(stacks, focus, hide, by_package=group_by == "package")
        self._ranks = self.frame_ranks.ranks
        if focus and must_match and FOCUSED not in self._ranks:
            raise HeapsnapError(f"No function or path in the profile matches --focus {printable(' or '.join(focus))}.")
        blamed = self.frame_ranks.blamed_frames()
        starters = self.frame_ranks.loop_starters(blamed) if group_by == "line" else {}
        self._form_groups(blamed, FOCUSED if focus else HIDDEN, starters)
        if group_by == "stack":
            self.groups = _stack_groups(stacks, self.groups)

    def _form_groups(self, blamed: array[int], min_rank: int, loop_starters: Mapping[int, int]) -> None:
        """Group 0 holds the stacks that are left out."""
        self.blamed = blamed
        self._last_split: tuple[int, Blame] | None = None
        table = SiteTable()
        self._sites = table.sites
        self._frame_groups = array("I", bytes(4 * len(self._frames)))
        for frame_id in distinct(blamed, len(self._frames)):
            if self._ranks[frame_id] < min_rank:
                continue
            frame = self._frames[frame_id]
            site = site_of(frame, self.group_by)
            if frame_id in loop_starters:
                site = site._replace(under=site_of(self._frames[loop_starters[frame_id]]))
            self._frame_groups[frame_id] = table.group(site, frame)
        self.groups = translate(blamed, self._frame_groups)

    def callers(self, group: int) -> Blame:
        """Splits one group by the frames, of the same kind of code, that called its function. Not by stack."""
        if self._last_split is None or self._last_split[0] != group:  # the largest group is often the one that grows
            self._last_split = group, self._split_by_callers(group)
        return self._last_split[1]

    def _split_by_callers(self, group: int) -> Blame:
        ranks, no_frame = bytearray(self._ranks), len(self.stacks.frames)
        own = [frame_id for frame_id, its_group in enumerate(self._frame_groups) if its_group == group]
        functions = {self._frames[frame_id][:2] for frame_id in own if self._frames[frame_id].function}
        for frame_id in [*own, *(index for index, frame in enumerate(self._frames) if frame[:2] in functions)]:
            ranks[frame_id] = HIDDEN
        ranks[no_frame] = NO_FRAME
        blamed = self.frame_ranks.blamed_frames(bytes(ranks))
        split = copy(self)
        split._ranks = bytes(ranks)
        min_rank = min(max(self._ranks[own[0]], NO_FRAME + 1), RANKS[CodeKind.USER])
        keep_where_equal(blamed, self.groups, group, no_frame)
        split._form_groups(blamed, min_rank, {})
        return split

    def frame(self, stack: int) -> Frame:
        """The frame that takes the blame for a stack."""
        return self._frames[self.blamed[stack]]

    @property
    def group_limit(self) -> int:
        """One more than the highest group."""
        return len(self.groups) + 1 if self.group_by == "stack" else len(self._sites)

    def site(self, group: int) -> Site:
        if self.group_by != "stack":
            return self._sites[group]
        return site_of(self.frame(group - 1))._replace(traceback=self.stacks.traceback(group - 1))

    def totals(self, usage: Usage) -> Usage:
        """The usage with groups in the place of stacks."""
        totals = usage.regroup(self.groups)
        if totals and not totals.stacks[0]:
            return Usage(totals.stacks[1:], totals.sizes[1:], totals.counts[1:])
        return totals

    def by_frame(self, usage: Usage) -> list[tuple[Frame, int, int]]:
        """Each blamed frame, with its bytes and blocks."""
        return [
            (self._frames[frame_id], size_bytes, blocks)
            for frame_id, size_bytes, blocks in usage.regroup(self.blamed)
            if self._frame_groups[frame_id]
        ]

    def rows(self, usage: Usage, limit: int | None = None, key: RankBy = "size") -> list[Row]:
        """The largest groups, by bytes, by blocks, or by bytes whatever their sign."""
        return self.ranked(self.totals(usage), limit, key)

    def ranked(self, totals: Usage, limit: int | None = None, key: RankBy = "size") -> list[Row]:
        """As `rows`, for what `totals` returned."""
        column = totals.counts if key == "blocks" else totals.sizes
        order = largest(column, len(totals) if limit is None else limit, key == "change")
        return [Row(self.site(totals.stacks[i]), totals.sizes[i], totals.counts[i], totals.stacks[i]) for i in order]


def site_of(frame: Frame, group_by: GroupBy = "line") -> Site:
    if code_kind_of(frame) is CodeKind.IMPORT:
        return IMPORTS
    if frame == INTERPRETER_FRAME:
        return INTERPRETER
    return place_of(frame, group_by)


def place_of(frame: Frame, group_by: GroupBy) -> Site:
    """As `site_of`, but the frames of imports and of the interpreter stand for themselves."""
    if group_by == "package":
        return Site(package_of(frame))
    module = "" if frame.file else frame.module
    if group_by == "file" and (frame.file or module):
        return Site("", frame.file, 0, module)
    return Site(frame.name, frame.file, frame.line if frame.file and group_by != "function" else 0, module)


def _row_key(site: Site, frame: Frame) -> object:
    """A line's comprehensions or a template's instances share its row; unrelated native functions do not."""
    if not site.line:
        return site
    return site.file, site.line, "" if frame.kind == FrameKind.PYTHON else plain_function(site.function)


def _joined(known: Site, other: Site, frame: Frame) -> Site:
    """What to call a row that stands for both."""
    if frame.kind == FrameKind.PYTHON:
        # Python runs a `def` line in the scope around it, which takes next to nothing of what the line allocates.
        is_defined_here = known.function == "<module>" or other.function.startswith(f"{known.function}.")
        function = other.function if is_defined_here and not other.function.endswith(">") else known.function
    elif without_marks(known.function) == without_marks(other.function):
        function = known.function
    else:
        function = plain_function(other.function) + "<…>" * ("<" in (known.function + other.function))
    return known._replace(function=function, under=known.under if known.under == other.under else None)


def _stack_groups(stacks: StackTable, in_focus: array[int]) -> array[int]:
    """One more than the first stack that reads the same: several calls on one line differ only in their addresses."""
    stand_ins = stacks.first_on_line()
    if len(set(stand_ins)) == len(stand_ins) and not stacks.twins:
        return first_of_each(None, in_focus)
    return first_of_each(CallTreeBuilder().graft(stacks.parents, stacks.frame_ids, stand_ins.tolist()), in_focus)
