"""A comparison of two snapshots, as a table or as records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from heapsnap.analysis.diff import Change, Comparison, Moment
from heapsnap.model import Profile
from heapsnap.reports.caveats import caveats, wrap
from heapsnap.reports.processes import command_text
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import table_lines
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, format_duration, plural, printable, width_of

CHANGE_COLUMNS = ("change_bytes", "old_bytes", "new_bytes", "old_blocks", "new_blocks", *SITE_FIELDS)


def diff_report(comparison: Comparison, names: tuple[str, str], limit: int | None, form: Form, style: Style) -> str:
    """`names` are those of the two files."""
    old, new, match_by, changes = comparison
    shown, rest = changes[:limit], changes[limit:] if limit else []
    notes = [*dict.fromkeys(caveats(old.profile, old.process) + caveats(new.profile, new.process))]
    if form == "csv":
        return as_csv(CHANGE_COLUMNS, change_records(comparison, shown))
    if form == "json":
        return as_json(
            {
                "group_by": match_by,
                "old_bytes": old.snapshot.heap_bytes,
                "new_bytes": new.snapshot.heap_bytes,
                "change_bytes": comparison.change_bytes,
                "rows_left_out": len(rest),
                "notes": notes,
                "rows": change_records(comparison, shown),
            }
        )
    lines = [_side("Old", old, names[0], style), _side("New", new, names[1], style)]
    lines += [style.strong(f"Change: {change_text(old.snapshot.heap_bytes, new.snapshot.heap_bytes)}"), ""]
    lines += change_lines(comparison, shown, style) or [f"No {match_by} changed."]
    if rest:
        amount = format_bytes(sum(change.change_bytes for change in rest), signed=True)
        text = f"  and {plural(len(rest), f'more {match_by}')}, {amount}; --limit=0 shows all"
        lines += map(style.faint, wrap(text, style.width))
    return "\n".join(lines + [line for note in notes for line in wrap(f"Note: {note}", style.width)])


def change_text(old_bytes: int, new_bytes: int) -> str:
    """As in "+2.8 MiB (+5.1%)"."""
    text = format_bytes(new_bytes - old_bytes, signed=True)
    return f"{text} ({new_bytes / old_bytes - 1:+.1%})" if old_bytes and new_bytes != old_bytes else text


def change_lines(comparison: Comparison, changes: Sequence[Change], style: Style) -> list[str]:
    entries = [
        (
            (
                format_bytes(change.change_bytes, signed=True),
                format_bytes(change.old_bytes),
                format_bytes(change.new_bytes),
            ),
            change.site,
        )
        for change in changes
    ]
    headings = ("Change", "Old", "New", comparison.match_by.capitalize())
    return table_lines(entries, _with_sources(comparison, changes), style, headings)


def change_records(comparison: Comparison, changes: Sequence[Change]) -> list[Record]:
    profile = _with_sources(comparison, changes)
    return [
        {column: getattr(change, column) for column in CHANGE_COLUMNS[:5]} | site_fields(change.site, profile)
        for change in changes
    ]


def _with_sources(comparison: Comparison, changes: Sequence[Change]) -> Profile:
    """The newer profile, with each line's text from the build that the line number belongs to."""
    sources = {}
    for change in sorted(changes, key=lambda change: not change.is_old_site):
        place = (change.site.file, change.site.line)
        sources[place] = (comparison.old if change.is_old_site else comparison.new).profile.sources.get(place, "")
    return replace(comparison.new.profile, sources=sources)


def _side(title: str, moment: Moment, name: str, style: Style) -> str:
    _, process, snapshot = moment
    if snapshot.label:
        when = f"'{printable(snapshot.label)}'"
    elif snapshot is process.end and (snapshot is not process.peak or process.ending.kind == "running"):
        when = "the end"
    else:
        when = "the peak" if snapshot is process.peak else f"snapshot {process.snapshots.index(snapshot)}"
    if snapshot.elapsed_ns is not None:
        when += f" ({format_duration(snapshot.elapsed_ns)})"
    file = fit(printable(name), style.width // 3, keep_end=True)
    text = f"{title}: {format_bytes(snapshot.heap_bytes)} at {when} of {file}: "
    return fit(text + command_text(process, style.width - width_of(text)), style.width).rstrip(": ")
