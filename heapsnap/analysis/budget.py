"""Holds a profile's peak against limits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.diff import Comparison, Moment, compare
from heapsnap.analysis.ranking import nearest_tree
from heapsnap.errors import HeapsnapError
from heapsnap.model import Profile
from heapsnap.model.selection import select_process
from heapsnap.text import format_bytes, parse_bytes, printable

_ROWS = 5


class Increase(NamedTuple):
    """How far a peak may rise above its baseline's: a share of that, or a size."""

    percent: float | None = None
    size_bytes: int = 0

    @classmethod
    def parse(cls, text: str) -> Increase:
        if match := re.fullmatch(r"\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*%\s*", text):
            return cls(percent=float(match[1]))
        # A bare number could be either, and 5 bytes where 5% was meant would fail every build.
        if re.fullmatch(r"\s*\+?(?:0|[\d.,_]+\s*[a-zA-Z]+)\s*", text):
            return cls(size_bytes=parse_bytes(text.strip().removeprefix("+")))
        raise HeapsnapError(f"'{printable(text)}' is not an increase; write it like 5% or 10M.")

    def above(self, baseline_bytes: int) -> int:
        """The highest peak that passes."""
        return baseline_bytes + (self.size_bytes if self.percent is None else int(baseline_bytes * self.percent / 100))

    def __str__(self) -> str:
        return format_bytes(self.size_bytes) if self.percent is None else f"{self.percent:g}%"


class Verdict(NamedTuple):
    peak_bytes: int
    limit_bytes: int
    baseline_bytes: int | None = None  # with `increase`, if the limit comes from a baseline
    increase: Increase | None = None

    @property
    def passed(self) -> bool:
        return self.peak_bytes <= self.limit_bytes


class Outcome(NamedTuple):
    peak: Moment
    verdicts: list[Verdict]
    rows: list[Row]  # the largest at the peak, if that is over its limit
    comparison: Comparison | None  # what grew most, if the peak is too far above the baseline's

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def check_budget(
    profile: Profile,
    process_name: str | None = None,
    max_peak_bytes: int | None = None,
    against: tuple[Increase, Profile] | None = None,
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
) -> Outcome:
    """Limits apply to all useful heap bytes; `focus` and `hide` change only which lines are blamed."""
    peak = _peak_of(profile, process_name)
    peak_bytes = peak.process.peak.heap_bytes
    verdicts, rows, comparison = [], [], None
    if max_peak_bytes is not None:
        verdicts.append(Verdict(peak_bytes, max_peak_bytes))
        if not verdicts[-1].passed:
            rows = Blame(profile.stacks, focus=focus, hide=hide).rows(peak.snapshot.usage, _ROWS)
    if against:
        increase, baseline = against[0], _peak_of(against[1], process_name)
        baseline_bytes = baseline.process.peak.heap_bytes
        verdicts.append(Verdict(peak_bytes, increase.above(baseline_bytes), baseline_bytes, increase))
        if not verdicts[-1].passed:
            comparison = compare(baseline, peak, focus=focus, hide=hide)
            grown = [change for change in comparison.changes if change.change_bytes > 0]
            comparison = comparison._replace(changes=grown[:_ROWS])
    return Outcome(peak, verdicts, rows, comparison)


def _peak_of(profile: Profile, process_name: str | None) -> Moment:
    process = select_process(profile, process_name)
    return Moment(profile, process, nearest_tree(process, process.peak))
