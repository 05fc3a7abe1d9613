"""The summary's sections on the memory that is not live heap."""

from __future__ import annotations

from collections.abc import Sequence

from heapsnap.analysis import footprint as analysis
from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.footprint import Cause
from heapsnap.model import FrameKind, Process, Profile, Usage
from heapsnap.model.footprint import Footprint, Keeper
from heapsnap.reports.caveats import wrap
from heapsnap.reports.rows import call_chain, growth_lines, table_lines
from heapsnap.reports.sections import Section, remark, sentence, titled
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes

_ROWS, _CAUSE_ROWS, _ROW_SHARE = 3, 2, 0.1
_TRIMMABLE_BYTES = 16 << 10  # free runs of this size are mostly whole pages
_CAUSES = {
    "shared_bytes": "is shared memory",
    "stack_bytes": "is in the stacks of threads, running or never joined",
    "copied_bytes": "is pages that forked children copied from their parent",
    "file_bytes": "is code, static data and mapped files",
    "other_bytes": "could not be told apart",
}
_KEEPERS = {Keeper.MALLOC: "malloc's heap", Keeper.THREAD_ARENAS: "malloc's arenas for threads"}


def footprint_of(profile: Profile, process: Process) -> Footprint | None:
    """Only the whole run has one."""
    return profile.footprint if process is profile.combined else None


def resident_clauses(profile: Profile, process: Process) -> list[str]:
    """For the line of totals."""
    clauses = [f"{format_bytes(process.peak_unseen_bytes)} outside it"] if analysis.has_much_unseen(process) else []
    if footprint := footprint_of(profile, process):
        return [*clauses, f"peak footprint {format_bytes(footprint.peak.total_bytes)}"]
    return [*clauses, f"peak RSS {format_bytes(process.peak_rss_bytes)}"] if process.peak_rss_bytes else clauses


def mapped_section(profile: Profile, process: Process, blame: Blame, style: Style) -> Section | None:
    found = analysis.mappings(blame, process, _ROWS)
    if not found:
        return None
    entries = [
        ((format_bytes(row.size_bytes) + f" of {format_bytes(reserved_bytes)}" * bool(reserved_bytes),), row.site)
        for row, reserved_bytes in found
    ]
    lines = table_lines(entries, profile, style)
    if not analysis.has_much_unseen(process):
        return titled("Mapped outside the heap, at most (resident of reserved)", lines, style)
    lines[1:1] = _callers(profile, blame, found[0].row, process.measures.get("unseen", Usage()), style)
    return titled("Mapped outside the heap, where blocks cannot be seen (resident of reserved)", lines, style, 2)


def _callers(profile: Profile, blame: Blame, row: Row, usage: Usage, style: Style) -> list[str]:
    """The line that maps is often an allocator's."""
    stacks = [(size_bytes, stack) for stack, size_bytes, _ in usage if blame.groups[stack] == row.group]
    if not stacks:
        return []
    stack = max(stacks)[1]
    frame, traceback = blame.frame(stack), profile.stacks.traceback(stack)
    callers = call_chain(traceback[: traceback.index(frame)], profile) if frame in traceback else []
    return [remark(f"called from {callers[0]}", style, callers[1:], " < ")] if callers else []


def mapped_growth_section(profile: Profile, members: Sequence[Process], blame: Blame, style: Style) -> Section | None:
    found = analysis.growing_mappings(blame, members)[:_ROWS]
    heading = "Still growing at the end, in mappings, shared memory or thread stacks"
    return titled(heading, growth_lines(blame, found, profile, style), style) if found else None


def gap_section(profile: Profile, members: Sequence[Process], blame: Blame, style: Style) -> Section | None:
    footprint = profile.footprint if len(members) == len(profile.processes) else None
    if not footprint or not (gap := analysis.find_gap(footprint, profile.combined)):
        return _untouched_section(members, style)
    heading = f"Footprint {format_bytes(gap.parts.total_bytes)} at {'the end' if gap.is_at_end else 'its peak'}"
    if gap.parts.heap_bytes is not None:
        heading += f", of which {format_bytes(gap.parts.heap_bytes)} is live heap"
    first, *others = (_cause_lines(profile, footprint, cause, blame, style) for cause in gap.causes)
    return titled(heading, [*first, *(line for lines in others for line in lines)], style, min(len(first), 2))


def _untouched_section(members: Sequence[Process], style: Style) -> Section | None:
    process = max(members, key=analysis.untouched_bytes)
    if not (size_bytes := analysis.untouched_bytes(process)):
        return None
    text = f"At least {format_bytes(size_bytes)} of the heap was not in RSS: untouched or swapped out."
    return sentence(f"In pid {process.pid}: {text}" if len(members) > 1 else text, style)


def _cause_lines(profile: Profile, footprint: Footprint, cause: Cause, blame: Blame, style: Style) -> list[str]:
    # The lines may be from another moment, or from processes that did not run together.
    total_bytes = max(cause.lines.total_bytes, cause.size_bytes)
    rows = [row for row in blame.rows(cause.lines, _CAUSE_ROWS) if row.size_bytes >= _ROW_SHARE * total_bytes]
    entries = [(("", format_bytes(row.size_bytes * cause.size_bytes // total_bytes)), row.site) for row in rows]
    text = _CAUSES.get(cause.part) or f"is free, but stays in {_KEEPERS.get(footprint.keeper, 'the allocator')}"
    if rows and cause.part == "allocator_free_bytes":
        text += ", pinned there by"
    remedy = wrap(_remedy(profile, footprint, cause), style.width - 4) if cause.lines else []
    return [
        fit(f"  {format_bytes(cause.size_bytes)} {text}", style.width),
        *table_lines(entries, profile, style),
        *(remark(line, style) for line in remedy if line),
    ]


def _remedy(profile: Profile, footprint: Footprint, cause: Cause) -> str:
    if cause.part == "copied_bytes" and any(frame.kind == FrameKind.PYTHON for frame in profile.stacks.frames):
        return "Reading an object writes to it; use arrays, and gc.freeze() before forking."
    if cause.part != "allocator_free_bytes":
        return ""
    if cause.lines.total_bytes < _TRIMMABLE_BYTES * cause.lines.total_count or footprint.keeper not in _KEEPERS:
        return "Make such blocks before or after the short-lived ones, not among them."
    if footprint.keeper == Keeper.THREAD_ARENAS:
        return "Try MALLOC_ARENA_MAX=2, or malloc_trim(0) after freeing."
    return "malloc_trim(0) after freeing gives it back."
