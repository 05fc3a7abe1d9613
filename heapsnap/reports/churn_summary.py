"""The summary's section on lines that allocate far more than they ever hold."""

from __future__ import annotations

from heapsnap.analysis import findings
from heapsnap.analysis.blame import Blame
from heapsnap.analysis.churn import Churn, churn_by_group
from heapsnap.model import Process, Profile
from heapsnap.reports.rows import table_lines
from heapsnap.reports.sections import Section, remark, titled
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes, format_duration, plural

_ROWS = 2
_TEMPORARY_SHARE = 0.5  # of a line's allocations
_BRIEF_NS = 1_000_000


def churn_section(profile: Profile, process: Process, blame: Blame, style: Style) -> Section | None:
    rows = findings.churn(blame, process, _ROWS)
    if not rows:
        return None
    entries = [((format_bytes(row.size_bytes), f"in {plural(row.blocks, 'block')}"), row.site) for row in rows]
    churns = churn_by_group(blame, process, [row.group for row in rows])
    lines = []
    for row, line in zip(rows, table_lines(entries, profile, style), strict=True):
        lines += [line, remark(_diagnosis(churns[row.group], row.site.file.endswith(".py")), style)]
    return titled("Heavy churn (allocated over the whole run, not live at once)", lines, style, 2)


def _diagnosis(churn: Churn, is_python: bool) -> str:
    """What the blocks are, and the usual cure."""
    if churn.is_regrown:
        cure = "collect parts and join once" if is_python else "reserve their size"
        return f"buffers that grow step by step, copying {format_bytes(churn.regrown_bytes or 0)}: {cure}"
    lifetime_ns = churn.typical_lifetime_ns
    blocks = format_bytes(churn.typical_bytes) + (f" that live {format_duration(lifetime_ns)}" if lifetime_ns else "")
    cure = ": work in place, or reuse one" if is_python else ": pass by reference, or reuse one"
    if (churn.temporary_allocations or 0) >= _TEMPORARY_SHARE * churn.allocations:
        return f"temporaries of {blocks}{cure}"
    return f"blocks of {blocks}" + cure * (lifetime_ns is not None and lifetime_ns < _BRIEF_NS)
