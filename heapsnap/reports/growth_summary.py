"""The summary's sections on lines that kept growing."""

from __future__ import annotations

from collections.abc import Sequence

from heapsnap.analysis import findings
from heapsnap.analysis.blame import Blame
from heapsnap.analysis.growth import Growth, Trend
from heapsnap.model import Process, Profile
from heapsnap.reports.holders import kept_by
from heapsnap.reports.rows import growth_lines, place_label
from heapsnap.reports.sections import Section, remark, titled
from heapsnap.reports.style import Style

_ROWS = 3
_MIN_SHARE = 0.01  # of the likeliest leak
_MAJOR_SHARE = 0.05  # of the peak
_HEADINGS = {
    Trend.GROWING: "Still growing at the end",
    Trend.FREED_AT_EXIT: "Growing until the clean-up at exit",
    Trend.LEVELLED_OFF: "Rose until the program went idle",
}


def growth_sections(
    profile: Profile, processes: Sequence[Process], blame: Blame, style: Style, *, builds_result: bool = False
) -> list[Section]:
    """One for each trend, likeliest leak first."""
    leaks = findings.leaks(blame, processes, in_byte_time=profile.time_unit == "B")
    if builds_result:
        leaks = [leak for leak in leaks if findings.is_by_product(blame, leak)]
    by_trend: dict[Trend, list[Growth]] = {}
    for leak in leaks[:_ROWS]:
        # Growth that stopped is no news beside a larger one that did not.
        min_share = _MIN_SHARE if leak.trend == leaks[0].trend else 0 if leak.trend > leaks[0].trend else 1
        if leak.growth_bytes >= min_share * leaks[0].growth_bytes:
            by_trend.setdefault(leak.trend, []).append(leak)
    return [_section(profile, processes, found, blame, style) for found in by_trend.values()]


def _section(
    profile: Profile, processes: Sequence[Process], leaks: list[Growth], blame: Blame, style: Style
) -> Section:
    remarks = []
    if caller := findings.leaking_caller(blame, leaks[0]):
        callers, growth = caller
        leaks[0] = leaks[0]._replace(shape=growth.shape)  # the other callers' buffers would flatten it
        remarks.append(remark(f"called from {place_label(callers.site(growth.group), profile)}", style))
    first, *others = growth_lines(blame, leaks, profile, style)
    remarks += kept_by(profile, processes, blame, leaks[0], style, may_advise=leaks[0].trend != Trend.LEVELLED_OFF)
    for index, leak in reversed([*enumerate(leaks[1:], 1)]):
        others[index:index] = kept_by(profile, processes, blame, leak, style, may_advise=False)[:1]
    count = max(leak.process_count for leak in leaks)
    heading = _HEADINGS[leaks[0].trend] + f", summed over {count:,} processes" * (count > 1)
    is_minor = (
        leaks[0].trend != Trend.GROWING or leaks[0].growth_bytes < _MAJOR_SHARE * leaks[0].process.peak.heap_bytes
    )
    return titled(heading, [first, *remarks, *others], style, 1 + len(remarks))._replace(is_minor=is_minor)
