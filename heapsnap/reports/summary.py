"""The first screen: how the run ended, who held the peak, and whatever else matters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.analysis import findings
from heapsnap.analysis.blame import Blame, Site, site_of
from heapsnap.analysis.growth import Trend
from heapsnap.analysis.processes import Spread, spread, was_killed
from heapsnap.analysis.ranking import members_of, nearest_tree
from heapsnap.model import Process, Profile
from heapsnap.reports.caveats import caveat_lines, wrap
from heapsnap.reports.processes import headline, member_text, process_count, process_heading, process_lines
from heapsnap.reports.rows import call_chain, growth_lines, site_label, size_lines, table_lines, trend_bars
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, format_duration, plural, printable, width_of

MAX_LINES = 19  # `heapsnap run` adds one, on where the profile is
_PEAK_ROWS, _OTHER_ROWS, _PROCESS_ROWS = 8, 3, 4
_MIN_SHARE = 0.01
_OUTLIER_FACTOR = 1.1


class _Section(NamedTuple):
    lines: list[str]
    essential: int  # so many lines come before any other section's further ones


def summary(
    profile: Profile,
    process: Process | None = None,
    *,
    style: Style = Style(),  # noqa: B008 (immutable)
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
    max_lines: int = MAX_LINES,
    list_processes: bool = True,
    blame: Blame | None = None,  # takes the place of focus and hide, for many summaries of one profile
) -> str:
    """Of one process, or by default of the whole run. Use `Style.of(stream)` to fit a terminal. No final newline."""
    process = process or profile.combined
    parts = _Parts(profile, process, blame or Blame(profile.stacks, focus=focus, hide=hide), style)
    ranks = spread(profile) if len(parts.members) > 1 else None
    head = [headline(profile, process, style), *parts.totals()]
    sections = [
        parts.failure(),
        parts.peak(),
        parts.ranks(ranks),
        parts.processes(ranks) if list_processes else None,
        parts.growth(),
        parts.mapped(),
        parts.resident_gap(),
        parts.churn(),
    ]
    notes = caveat_lines(profile, process, style)
    if len(notes) > max_lines // 2:
        notes[max_lines // 2 - 1 :] = [fit("Note: there is more; `heapsnap top` shows all notes.", style.width)]
    body = _share_lines([section for section in sections if section], max_lines - len(head) - 1 - len(notes))
    return "\n".join([*head, "", *body, *notes][:max_lines]).rstrip()


def _share_lines(sections: list[_Section], budget: int) -> list[str]:
    """Gives each section its essential lines, in order, and what is left to all in turn."""
    counts = []
    for lines, essential in sections:
        wanted = min(essential, len(lines))
        counts.append(wanted if wanted <= budget else 0)
        budget -= counts[-1]
    for _ in range(_PEAK_ROWS):
        for index, section in enumerate(sections):
            if budget > 0 and 0 < counts[index] < len(section.lines):
                counts[index] += 1
                budget -= 1
    return [line for section, count in zip(sections, counts, strict=True) for line in section.lines[:count]]


class _Parts:
    def __init__(self, profile: Profile, process: Process, blame: Blame, style: Style) -> None:
        self.profile, self.process, self.blame, self.style = profile, process, blame, style
        self.members = members_of(profile, process)
        self.peak_snapshot = nearest_tree(process, process.peak)
        self.peak_rows = blame.rows(self.peak_snapshot.usage, _PEAK_ROWS)

    def totals(self) -> list[str]:
        profile, process, peak = self.profile, self.process, self.process.peak
        about = "about " if profile.sample_bytes else ""
        text = f"Peak {'pages' if profile.pages_as_heap else 'heap'} {about}{format_bytes(peak.heap_bytes)}"
        if len(self.members) > 1 and process_count(profile) > 1:
            text += f" in {plural(process_count(profile), 'process')}"
        if process.peak_is_sampled:
            text += " (sampled)"
        if peak.heap_bytes and peak.elapsed_ns is not None:
            text += f" at {format_duration(peak.elapsed_ns)}"
        clauses = [text]
        if 4 * peak.extra_bytes >= peak.heap_bytes > 1 << 20:
            clauses[0] += f", plus {format_bytes(peak.extra_bytes)} of overhead"
        if peak.stack_bytes:
            clauses.append(f"stacks {format_bytes(peak.stack_bytes)}")
        if process.peak_rss_bytes:
            clauses.append(f"peak RSS {format_bytes(process.peak_rss_bytes)}")
        if blocks := process.allocated.total_count:
            clauses.append(about + plural(blocks, "allocation"))
        lines = [clauses[0]]
        for clause in clauses[1:]:
            if len(lines[-1]) + 2 + len(clause) <= self.style.width:
                lines[-1] += f"; {clause}"
            else:
                lines.append(clause[0].upper() + clause[1:])
        return [part for line in lines for part in wrap(line, self.style.width)]

    def failure(self) -> _Section | None:
        failures = [failure for member in self.members for failure in member.failures]
        if not failures:
            return None
        stack, size_bytes = failures[-1]
        heading = "An allocation failed" if len(failures) == 1 else "Allocations failed; the last one"
        frame, traceback = self.blame.frame(stack), self.profile.stacks.traceback(stack)
        lines = table_lines([((format_bytes(size_bytes),), site_of(frame))], self.profile, self.style)
        depth = len(traceback) - 1 - traceback[::-1].index(frame) if frame in traceback else 0
        if callers := call_chain(traceback[:depth], self.profile):
            lines.append(self._called_from(callers, " < "))
        return _Section([self.style.alarming(fit(heading, self.style.width)), *lines], 3)

    def peak(self) -> _Section:
        snapshot, peak, rows = self.peak_snapshot, self.process.peak, self.peak_rows
        if not rows:
            if not peak.heap_bytes:
                return self._sentence("No heap memory was recorded.")
            if self.blame.focus and snapshot.usage:
                return self._sentence("Nothing in focus was live at the peak.")
            return self._sentence("The profile has no stacks for its peak.")
        heading = "At the peak"
        if snapshot is not peak:
            heading = f"At the largest snapshot that has stacks ({format_bytes(snapshot.heap_bytes)})"
        if self.blame.focus:
            heading += f", within {printable(' or '.join(self.blame.focus))}"
        floor_bytes = _MIN_SHARE * sum(row.size_bytes for row in rows)
        shown = [
            row
            for index, row in enumerate(rows)
            if row.size_bytes >= floor_bytes or (index < _OTHER_ROWS and row.site.line)
        ]
        lines = size_lines(shown, snapshot.heap_bytes, self.profile, self.style)
        is_dominant = 2 * rows[0].size_bytes >= snapshot.heap_bytes
        if is_dominant and (callers := findings.shared_by(self.blame, rows[0], snapshot.usage, _OTHER_ROWS)):
            parts = [f"{self._place(row.site)} ({format_bytes(row.size_bytes)})" for row in callers]
            lines.insert(1, self._called_from(parts))
        return self._section(heading, lines, 3)

    def ranks(self, ranks: Spread | None) -> _Section | None:
        if not ranks:
            return None
        low, median, high = (member.peak.heap_bytes for member in (ranks.members[0], ranks.median, ranks.outlier))
        noun = "run" if ranks.outlier.rank is None else "rank"
        heading = (
            f"Peaks of {plural(len(ranks.members), noun)}: "
            f"min {format_bytes(low)}, median {format_bytes(median)}, max {format_bytes(high)}"
        )
        lines = []
        if high > _OUTLIER_FACTOR * median:
            outlier, usual = (nearest_tree(member, member.peak).usage for member in (ranks.outlier, ranks.median))
            rows = self.blame.rows(outlier - usual, _OTHER_ROWS)
            entries = [
                ((format_bytes(row.size_bytes, signed=True),), row.site)
                for row in rows
                if row.size_bytes > _MIN_SHARE * (high - median)
            ]
            lines = [fit(f"The outlier is {member_text(ranks.outlier)}; above the median {noun}:", self.style.width)]
            lines += table_lines(entries, self.profile, self.style)
        return self._section(heading, lines, 2)

    def processes(self, ranks: Spread | None) -> _Section | None:
        killed = any(map(was_killed, self.members))
        if len(self.members) == 1 or process_count(self.profile) == 1 or (ranks and not killed):
            return None
        lines = process_lines(self.profile, self.style, _OTHER_ROWS if killed else _PROCESS_ROWS)
        return _Section([process_heading(self.profile, self.style), *lines], 1 + _OTHER_ROWS if killed else 2)

    def growth(self) -> _Section | None:
        leaks = findings.leaks(self.blame, self.members)
        heading = "Still growing at the end"
        if leaks and leaks[0].trend == Trend.FREED_AT_EXIT:
            # Most programs build something up and free it; that is news only if the peak's rows hardly show it.
            heading = "Growing until the clean-up at exit"
            leaks = [leak for leak in leaks if 10 * leak.growth_bytes < leak.process.peak.heap_bytes]
        leaks = [leak for leak in leaks[:_OTHER_ROWS] if leak.growth_bytes >= _MIN_SHARE * leaks[0].growth_bytes]
        if not leaks:
            return None
        caller = findings.leaking_caller(self.blame, leaks[0])
        if not caller:
            return self._section(heading, growth_lines(self.blame, leaks, self.profile, self.style))
        # The other callers' buffers would flatten the helper's own sparkline.
        callers, growth = caller
        (bar,) = trend_bars(callers, [(growth.group, growth.process)])
        first, *others = growth_lines(self.blame, leaks, self.profile, self.style, bar)
        return self._section(heading, [first, self._called_from([self._place(callers.site(growth.group))]), *others], 2)

    def mapped(self) -> _Section | None:
        entries = [
            ((f"{format_bytes(resident_bytes)} of {format_bytes(reserved_bytes)}",), site)
            for site, resident_bytes, reserved_bytes in findings.mappings(self.blame, self.process, _OTHER_ROWS)
        ]
        if not entries or self.profile.pages_as_heap:
            return None
        heading = "Mapped outside the heap, at most (resident of reserved)"
        return self._section(heading, table_lines(entries, self.profile, self.style))

    def resident_gap(self) -> _Section | None:
        # Summed over processes, RSS counts shared pages many times.
        process = max(self.members, key=lambda member: max(member.peak_rss_bytes, member.peak.heap_bytes))
        gap = findings.resident_gap(process)
        if gap.untouched_bytes:
            text = f"At least {format_bytes(gap.untouched_bytes)} of the heap was not in RSS: untouched or swapped out."
        elif gap.kept_bytes:
            text = (
                f"At the end RSS was {format_bytes(process.end.rss_bytes)} for a heap of "
                f"{format_bytes(process.end.heap_bytes)}: the allocator probably keeps freed memory."
            )
        elif gap.other_bytes:
            text = (
                f"{format_bytes(gap.other_bytes)} of RSS is outside the heap: code, static data, mapped files, "
                "thread stacks, pages shared with a parent, free memory that the allocator keeps, or heapsnap's tables."
            )
        else:
            return None
        return self._sentence(f"In pid {process.pid}: {text}" if process_count(self.profile) > 1 else text)

    def churn(self) -> _Section | None:
        entries = [
            ((format_bytes(row.size_bytes), f"in {plural(row.blocks, 'block')}"), row.site)
            for row in findings.churn(self.blame, self.process, _OTHER_ROWS - 1)
        ]
        heading = "Heavy churn (allocated over the whole run, not live at once)"
        return self._section(heading, table_lines(entries, self.profile, self.style)) if entries else None

    def _place(self, site: Site) -> str:
        return site_label(site._replace(function="") if site.line else site, self.profile)

    def _called_from(self, parts: list[str], separator: str = ", ") -> str:
        """As many whole parts as fit."""
        text = f"    called from {parts[0]}"
        for part in parts[1:]:
            if width_of(f"{text}{separator}{part}") > self.style.width:
                break
            text += separator + part
        return self.style.faint(fit(text, self.style.width))

    def _section(self, heading: str, lines: list[str], essential: int = 1) -> _Section:
        return _Section([self.style.strong(fit(heading, self.style.width)), *lines], 1 + essential)

    def _sentence(self, text: str) -> _Section:
        lines = wrap(text, self.style.width)
        return _Section(lines, len(lines))
