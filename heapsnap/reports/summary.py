"""The first screen: how the run ended, who held the peak, and whatever else matters."""

from __future__ import annotations

from collections.abc import Sequence

from heapsnap.analysis import findings
from heapsnap.analysis.amounts import members_of
from heapsnap.analysis.blame import Blame, Row, site_of
from heapsnap.analysis.footprint import has_much_unseen
from heapsnap.analysis.processes import Spread, spread, was_killed
from heapsnap.model import Process, Profile
from heapsnap.model.selection import nearest_tree
from heapsnap.reports.caveats import caveat_lines, wrap
from heapsnap.reports.churn_summary import churn_section
from heapsnap.reports.footprint import gap_section, mapped_growth_section, mapped_section, resident_clauses
from heapsnap.reports.growth_summary import growth_sections
from heapsnap.reports.holders import lost_section
from heapsnap.reports.processes import headline, member_text, process_count, process_heading, process_lines
from heapsnap.reports.rows import call_chain, place_label, size_lines, table_lines
from heapsnap.reports.sections import Section, remark, sentence, share_lines, titled
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, format_duration, format_share, plural, printable

MAX_LINES = 19  # `heapsnap run` adds one, on where the profile is
_PEAK_ROWS, _OTHER_ROWS, _PROCESS_ROWS = 8, 3, 4
_MIN_SHARE = 0.01
_EXPLAINED_ROWS, _EXPLAINED_SHARE = 2, 0.2
_OUTLIER_FACTOR = 1.1


def summary(
    profile: Profile,
    process: Process | None = None,
    *,
    style: Style = Style(),  # noqa: B008 (immutable)
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
    max_lines: int = MAX_LINES,
    list_processes: bool = True,
    builds_result: bool = False,  # as a notebook's cell does: what it mainly makes is then no leak
    blame: Blame | None = None,  # takes the place of focus and hide, for many summaries of one profile
) -> str:
    """Of one process, or by default of the whole run. Use `Style.of(stream)` to fit a terminal. No final newline."""
    process = process or profile.combined
    parts = _Parts(profile, process, blame or Blame(profile.stacks, focus=focus, hide=hide), style)
    ranks = spread(profile) if len(parts.members) > 1 else None
    head = [headline(profile, process, style), *parts.totals()]
    mapped, leads_with_mapped = mapped_section(profile, process, parts.blame, style), has_much_unseen(process)
    growth = growth_sections(profile, parts.members, parts.blame, style, builds_result=builds_result)
    sections = [
        parts.failure(),
        mapped if leads_with_mapped else None,
        parts.peak(),
        parts.ranks(ranks),
        parts.processes(ranks) if list_processes else None,
        *(section for section in growth if not section.is_minor),
        gap_section(profile, parts.members, parts.blame, style),
        mapped_growth_section(profile, parts.members, parts.blame, style),
        *(section for section in growth if section.is_minor),
        lost_section(profile, process, parts.blame, style),
        None if leads_with_mapped else mapped,
        churn_section(profile, process, parts.blame, style),
        parts.stripped(),
    ]
    notes = caveat_lines(profile, process, style)
    if len(notes) > max_lines // 2:
        notes[max_lines // 2 - 1 :] = [fit("Note: there is more; `heapsnap top` shows all notes.", style.width)]
    body = share_lines([section for section in sections if section], max_lines - len(head) - 1 - len(notes))
    return "\n".join([*head, "", *body, *notes][:max_lines]).rstrip()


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
        clauses += resident_clauses(profile, process)
        if blocks := process.allocated.total_count:
            clauses.append(about + plural(blocks, "allocation"))
        lines = ["; ".join(clauses)]
        if len(lines[0]) > self.style.width and len(clauses) > 1:
            rest = "; ".join(clauses[1:])
            lines = [clauses[0], rest[0].upper() + rest[1:]]
        return [part for line in lines for part in wrap(line, self.style.width)]

    def failure(self) -> Section | None:
        failures = [failure for member in self.members for failure in member.failures]
        if not failures:
            return None
        stack, size_bytes = failures[-1]
        heading = "An allocation failed" if len(failures) == 1 else "Allocations failed; the last one"
        frame, traceback = self.blame.frame(stack), self.profile.stacks.traceback(stack)
        lines = table_lines([((format_bytes(size_bytes),), site_of(frame))], self.profile, self.style)
        depth = len(traceback) - 1 - traceback[::-1].index(frame) if frame in traceback else 0
        if callers := call_chain(traceback[:depth], self.profile):
            lines.append(remark(f"called from {callers[0]}", self.style, callers[1:], " < "))
        return Section([self.style.alarming(fit(heading, self.style.width)), *lines], 3)

    def peak(self) -> Section:
        snapshot, peak, rows = self.peak_snapshot, self.process.peak, self.peak_rows
        if not rows:
            if not peak.heap_bytes:
                return sentence("No heap memory was recorded.", self.style)
            if self.blame.focus and snapshot.usage:
                return sentence("Nothing in focus was live at the peak.", self.style)
            return sentence("The profile has no stacks for its peak.", self.style)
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
        for index, row in reversed([*enumerate(shown[:_EXPLAINED_ROWS])]):
            lines[index + 1 : index + 1] = self._remarks(row)
        return titled(heading, lines, self.style, 3)

    def _remarks(self, row: Row) -> list[str]:
        """Who asked for a large row's memory: the callers of a helper, and one thread of several."""
        snapshot, remarks = self.peak_snapshot, []
        share = row.size_bytes / max(snapshot.heap_bytes, 1)
        if share > 0.5 and (callers := findings.shared_by(self.blame, row, snapshot.usage, _OTHER_ROWS)):
            first, *more = (
                f"{place_label(row.site, self.profile)} ({format_bytes(row.size_bytes)})" for row in callers
            )
            remarks.append(remark(f"called from {first}", self.style, more))
        if share >= _EXPLAINED_SHARE and self.profile.stacks.twins:
            from heapsnap.analysis.thread_shares import largest_thread_share

            if found := largest_thread_share(self.blame, row, snapshot.usage, self.members):
                threads = "thread" if found.thread_count == 1 else f"the {found.thread_count:,} threads"
                part = "all" if found.size_bytes == row.size_bytes else format_share(found.size_bytes, row.size_bytes)
                remarks.append(remark(f"{part} of it from {threads} {printable(found.name)}", self.style))
        return remarks

    def ranks(self, ranks: Spread | None) -> Section | None:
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
        return titled(heading, lines, self.style, 2)

    def processes(self, ranks: Spread | None) -> Section | None:
        killed = any(map(was_killed, self.members))
        if len(self.members) == 1 or process_count(self.profile) == 1 or (ranks and not killed):
            return None
        rows = process_lines(self.profile, self.style, _PROCESS_ROWS)
        # The heading counts the killed, so the rows are shown whole or not at all.
        return Section([process_heading(self.profile, self.style), *rows], 1 + len(rows) if killed else 2)

    def stripped(self) -> Section | None:
        module = findings.stripped_module(self.blame, self.peak_snapshot.usage, self.profile.build_ids)
        if not module:
            return None
        name = printable(module.rpartition("/")[2])
        return sentence(f"{name} is stripped; `heapsnap symbolize FILE DEBUG_FILE` gives it names.", self.style)
