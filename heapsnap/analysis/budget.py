"""Holds a profile's figures against limits. A limit never passes on memory that the profile may lack."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.analysis.amounts import Amounts, amounts_of, members_of
from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.diff import Comparison, compare
from heapsnap.analysis.suppressions import without_suppressed
from heapsnap.errors import HeapsnapError
from heapsnap.model import EndingKind, Hides, Process, Profile, Usage
from heapsnap.model.measures import MEASURES
from heapsnap.model.selection import nearest_tree, select_process
from heapsnap.text import format_amount, format_bytes, parse_bytes, parse_count, plural, printable

FOOTPRINT = "footprint"  # a figure of the whole run, which has no stacks
BUDGETS = (*(name for name, measure in MEASURES.items() if measure.has_budget), FOOTPRINT)
_ROWS = 5
_MUCH_UNSEEN_BYTES = 16 << 20  # more than this, and than the heap, suggests an allocator whose blocks are not counted


class Limit(NamedTuple):
    """The highest figure that passes; or how far it may rise above a baseline's, as an amount or a percentage."""

    name: str  # one of BUDGETS
    amount: int = 0
    percent: float | None = None
    is_increase: bool = False

    @classmethod
    def parse(cls, name: str, text: str) -> Limit:
        """With a plus sign or a percent sign, it is an increase."""
        if match := re.fullmatch(r"\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*%\s*", text):
            return cls(name, percent=float(match[1]), is_increase=True)
        parse = parse_count if cls(name).is_count else parse_bytes
        return cls(name, parse(text.strip().removeprefix("+")), is_increase=text.lstrip().startswith("+"))

    @classmethod
    def parse_peak_increase(cls, text: str) -> Limit:
        # A bare number could be either, and 5 bytes where 5% was meant would fail every build.
        if not re.fullmatch(r"\s*\+?(?:0|[\d.,_]+\s*[a-zA-Z%]+)\s*", text):
            raise HeapsnapError(f"'{printable(text)}' is not an increase; write it like 5% or 10M.")
        return cls.parse("peak", text)._replace(is_increase=True)

    @property
    def is_count(self) -> bool:
        return self.name in MEASURES and MEASURES[self.name].is_count

    @property
    def noun(self) -> str:
        return MEASURES[self.name].noun if self.name in MEASURES else "peak footprint"

    def highest(self, baseline: int) -> int:
        if not self.is_increase:
            return self.amount
        return baseline + (self.amount if self.percent is None else int(baseline * self.percent / 100))

    def __str__(self) -> str:
        return format_amount(self.amount, is_count=self.is_count) if self.percent is None else f"{self.percent:g}%"


class Figure(NamedTuple):
    value: int
    amounts: Amounts | None  # its stacks
    unseen_bytes: int = 0  # the part of the value that is resident memory outside the heap
    unscanned: tuple[Process, ...] = ()  # processes that lack the measure


class Result(NamedTuple):
    limit: Limit
    figure: Figure
    highest: int
    baseline: int | None
    doubts: list[str]  # why a figure within its limit may still be too high
    rows: list[Row]  # the largest, if it is over a fixed limit
    comparison: Comparison | None  # what grew most, if it is too far above the baseline's

    @property
    def is_exceeded(self) -> bool:
        return self.figure.value > self.highest

    @property
    def passed(self) -> bool:
        return not (self.is_exceeded or self.doubts)


class Outcome(NamedTuple):
    profile: Profile
    process: Process
    results: list[Result]

    @property
    def exit_status(self) -> int:
        if any(result.is_exceeded for result in self.results):
            return 1
        return 0 if all(result.passed for result in self.results) else HeapsnapError.exit_status


def check_budget(
    profile: Profile,
    limits: Sequence[Limit],
    *,
    process_name: str | None = None,
    baseline: Profile | None = None,
    suppressions: Sequence[str] = (),
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
) -> Outcome:
    """Limits apply to whole figures; `focus` and `hide` change only which lines are blamed."""
    process, results = select_process(profile, process_name), []
    for limit in limits:
        figure, old = _figure(profile, process, limit.name, suppressions), None
        if limit.is_increase:
            assert baseline
            old = _figure(baseline, select_process(baseline, process_name), limit.name, suppressions)
        highest = limit.highest(old.value if old else 0)
        doubts, rows, comparison = [], [], None
        if figure.value <= highest:
            doubts = _doubts(process, limit.name, figure, highest)
        elif figure.amounts and old and old.amounts:
            comparison = compare(old.amounts, figure.amounts, focus=focus, hide=hide)
            grown = [change for change in comparison.changes if change.amount(limit.is_count) > 0]
            comparison = comparison._replace(changes=grown[:_ROWS])
        elif figure.amounts:
            blame = Blame(profile.stacks, focus=focus, hide=hide)
            rows = blame.rows(figure.amounts.usage, _ROWS, "blocks" if limit.is_count else "size")
        results.append(Result(limit, figure, highest, old.value if old else None, doubts, rows, comparison))
    return Outcome(profile, process, results)


def _figure(profile: Profile, process: Process, name: str, suppressions: Sequence[str]) -> Figure:
    if name == FOOTPRINT:
        if not profile.footprint:
            raise HeapsnapError("This profile has no footprint; record it again with `heapsnap run`.")
        return Figure(profile.footprint.peak.total_bytes, None)
    members, measure = members_of(profile, process), MEASURES[name]
    if name == "peak":
        value = process.peak_with_unseen_bytes
        usage = nearest_tree(process, process.peak).usage
        if unseen_bytes := value - process.peak.heap_bytes:
            usage += process.measures.get("unseen", Usage())
        return Figure(value, Amounts(profile, process, measure, process.peak, usage), unseen_bytes)
    if name == "end":  # of each process, so that workers which follow one another do not add up
        ended = [member for member in members if member.ending.kind != EndingKind.EXEC] or members
        largest = max(ended, key=lambda member: member.end.heap_bytes + member.end.unseen_bytes)
        end = largest.end
        amounts = Amounts(profile, largest, measure, end, nearest_tree(largest, end).usage)
        return Figure(end.heap_bytes + end.unseen_bytes, amounts, end.unseen_bytes)
    amounts = amounts_of(profile, process, name)
    if name == "lost" and suppressions:
        amounts = amounts._replace(usage=without_suppressed(profile.stacks, amounts.usage, suppressions))
    lacking = (each for each in members if measure.key not in each.measures and each.ending.kind != EndingKind.EXEC)
    return Figure(amounts.total, amounts, unscanned=tuple(lacking))


def _doubts(process: Process, name: str, figure: Figure, highest: int) -> list[str]:
    measure = MEASURES.get(name)
    doubts = [*map(str, process.caveats_hiding(measure.hidden_by if measure else Hides.FOOTPRINT))]
    if measure and measure.key and process.peak_unseen_bytes > max(_MUCH_UNSEEN_BYTES, process.peak.heap_bytes):
        doubts.append(f"{format_bytes(process.peak_unseen_bytes)} was resident in no block that heapsnap could see.")
    # At worst, all that a process had at its end belongs to the measure that it lacks.
    unmeasured_bytes = sum(member.end.heap_bytes for member in figure.unscanned)
    if measure and figure.unscanned and (measure.when == "run" or figure.value + unmeasured_bytes > highest):
        doubts.append(f"The profile has no figures on {measure.noun} for {plural(len(figure.unscanned), 'process')}.")
    return doubts
