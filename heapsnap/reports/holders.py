"""The summary's lines on what keeps memory alive, and its section on lost blocks."""

from __future__ import annotations

from collections.abc import Sequence

from heapsnap.analysis.amounts import members_of
from heapsnap.analysis.blame import IMPORTS, INTERPRETER, Blame
from heapsnap.analysis.growth import Growth, Trend
from heapsnap.analysis.holders import held_by, holders_of
from heapsnap.model import EndingKind, FrameKind, Process, Profile, Usage
from heapsnap.model.measures import HELD_AT_PEAK
from heapsnap.reports.rows import table_lines
from heapsnap.reports.sections import Section, remark, titled
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes, plural, printable, width_of

_HOLDERS, _LOST_ROWS = 3, 3
_MIN_HOLDER_SHARE, _MIN_EXPLAINED_SHARE = 0.1, 0.3
# CPython and libraries lose a few blocks in any program, and those are not the user's to mend.
_MIN_LOST_IN_PYTHON_BYTES, _MIN_LOST_WITHOUT_LINE_BYTES = 64 << 10, 1 << 10


def kept_by(
    profile: Profile, processes: Sequence[Process], blame: Blame, leak: Growth, style: Style, *, may_advise: bool = True
) -> list[str]:
    """Remarks for under a growing line: its holders, or else how to get them."""
    for near_peak in (leak.trend == Trend.FREED_AT_EXIT, True):
        held = held_by(processes, near_peak=near_peak) or Usage()
        holders = holders_of(profile.stacks, held, lambda stack: blame.groups[stack] == leak.group)
        total_bytes = sum(holder.size_bytes for holder in holders)
        if total_bytes and total_bytes >= _MIN_EXPLAINED_SHARE * leak.growth_bytes:
            shown = [holder for holder in holders[:_HOLDERS] if holder.size_bytes >= _MIN_HOLDER_SHARE * total_bytes]
            if len(shown) < 2 and holders[0].size_bytes > (1 - _MIN_HOLDER_SHARE) * total_bytes:
                return [_holder_line("kept by ", holders[0].path, style)]
            return [_holder_line(f"{format_bytes(size)} kept by ", path, style) for path, size in shown or holders[:1]]
    was_recorded = profile.started_unix_ns and not profile.sample_bytes and not profile.pages_as_heap
    if not may_advise or not was_recorded or HELD_AT_PEAK in leak.process.measures:
        return []
    if leak.process.ending.kind == EndingKind.RUNNING:
        return [remark("a snapshot with --holders, or holders=True, names what keeps it", style)]
    return [remark("`heapsnap run --holders=always` names what keeps it", style)]


def _holder_line(lead: str, path: str, style: Style) -> str:
    """A long path loses its middle, since its start says where to look and its end what is kept."""
    steps = printable(path).split(" → ")
    while len(steps) > 3 and width_of(f"    {lead}{' → '.join(steps)}") > style.width:
        steps[1:3] = ["…"]
    return remark(lead + " → ".join(steps), style)


def lost_section(profile: Profile, process: Process, blame: Blame, style: Style) -> Section | None:
    lost = process.measures.get("lost")
    if not lost:
        return None
    runs_python = any(frame.kind == FrameKind.PYTHON for frame in profile.stacks.frames)
    rows = [
        row
        for row in blame.rows(lost, _LOST_ROWS + 2)
        if row.site not in (IMPORTS, INTERPRETER) and row.size_bytes >= runs_python * _MIN_LOST_IN_PYTHON_BYTES
        if row.site.line or row.size_bytes >= _MIN_LOST_WITHOUT_LINE_BYTES
    ]
    entries = [((format_bytes(row.size_bytes), plural(row.blocks, "block")), row.site) for row in rows[:_LOST_ROWS]]
    count = sum(bool(member.measures.get("lost")) for member in members_of(profile, process))
    heading = "Lost: nothing points to these" + f", summed over {count:,} processes" * (count > 1)
    return titled(heading, table_lines(entries, profile, style), style) if entries else None
