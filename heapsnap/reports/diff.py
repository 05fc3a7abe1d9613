"""A comparison of two snapshots, as a table or as records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from heapsnap.analysis.amounts import Amounts
from heapsnap.analysis.diff import Change, Comparison, Total, totals
from heapsnap.analysis.labels import LABEL_GROUPINGS
from heapsnap.model import Profile
from heapsnap.reports.caveats import caveats, note_lines, wrap
from heapsnap.reports.processes import command_text
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import table_lines
from heapsnap.reports.style import Style
from heapsnap.reports.top import label_lines, summed_ends
from heapsnap.text import fit, format_amount, format_duration, plural, printable, width_of

_FIGURES = ("change_bytes", "old_bytes", "new_bytes", "old_blocks", "new_blocks")
# A measure that changed by less is not worth a line of the headline.
_MOVED_SHARE, _MOVED_BYTES, _MOVED_COUNT = 0.05, 64 << 10, 1000


def diff_report(comparison: Comparison, names: tuple[str, str], limit: int | None, form: Form, style: Style) -> str:
    """`names` are those of the two files."""
    old, new, match_by, total, changes = comparison
    shown, rest = changes[:limit], changes[limit:] if limit else []
    notes = [*dict.fromkeys(note for side in (old, new) for note in (*caveats(*side[:2]), *side.notes))]
    others = [] if old.profile is new.profile else totals(old, new)
    if form == "csv":
        return as_csv(_columns(comparison), change_records(comparison, shown))
    if form == "json":
        sizes = (old.usage.total_bytes, new.usage.total_bytes) if total.is_count else (total.old, total.new)
        return as_json(
            {
                "by": total.name,
                "group_by": match_by,
                "old_bytes": sizes[0],
                "new_bytes": sizes[1],
                "change_bytes": sizes[1] - sizes[0],
                "totals": {each.name: {"old": each.old, "new": each.new} for each in others},
                "rows_left_out": len(rest),
                "notes": notes,
                "rows": change_records(comparison, shown),
            }
        )
    lines = [_side("Old", old, total.old, total, names[0], style), _side("New", new, total.new, total, names[1], style)]
    lines.append(style.strong(f"Change: {change_text(total.old, total.new, is_count=total.is_count)}"))
    for each in others:
        if each.name != total.name and _has_moved(each):
            lines += wrap(f"Also {each.noun}: {_from_to(each)}", style.width)
    lines += ["", *(change_lines(comparison, shown, style) or [f"No {match_by} changed."])]
    if rest:
        amount = sum(change.amount(total.is_count) for change in rest)
        text = f"{plural(len(rest), f'more {match_by}')}, {format_amount(amount, is_count=total.is_count, signed=True)}"
        lines += map(style.faint, wrap(f"  and {text}; --limit=0 shows all", style.width))
    if summed := summed_ends(new) or summed_ends(old):
        notes.insert(0, f"These figures are{summed.removeprefix(',')}.")
    return "\n".join(lines + note_lines(notes, style))


def _has_moved(total: Total) -> bool:
    return abs(total.new - total.old) >= max(_MOVED_SHARE * total.old, _MOVED_COUNT if total.is_count else _MOVED_BYTES)


def _from_to(total: Total) -> str:
    old, new = (format_amount(amount, is_count=total.is_count) for amount in (total.old, total.new))
    return f"{old} → {new}" + (f" ({total.new / total.old - 1:+.1%})" if total.old else "")


def change_text(old: int, new: int, *, is_count: bool = False) -> str:
    """As in "+2.8 MiB (+5.1%)"."""
    text = format_amount(new - old, is_count=is_count, signed=True)
    return f"{text} ({new / old - 1:+.1%})" if old and new != old else text


def change_lines(comparison: Comparison, changes: Sequence[Change], style: Style) -> list[str]:
    is_count = comparison.total.is_count

    def figures(change: Change) -> tuple[str, ...]:
        old, new = (change.old_blocks, change.new_blocks) if is_count else (change.old_bytes, change.new_bytes)
        amounts = (format_amount(amount, is_count=is_count) for amount in (old, new))
        return format_amount(new - old, is_count=is_count, signed=True), *amounts

    headings = ["Change", "Old", "New", comparison.match_by.capitalize()]
    if comparison.match_by in LABEL_GROUPINGS:
        labels = [(figures(change), change.site.function) for change in changes]
        return label_lines(labels, headings, style, [[] for _ in changes])
    entries = [(figures(change), change.site) for change in changes]
    return table_lines(entries, _with_sources(comparison, changes), style, headings)


def _columns(comparison: Comparison) -> tuple[str, ...]:
    names = (comparison.match_by,) if comparison.match_by in LABEL_GROUPINGS else SITE_FIELDS
    return *_FIGURES, *names, *["change_blocks"] * comparison.total.is_count


def change_records(comparison: Comparison, changes: Sequence[Change]) -> list[Record]:
    profile = _with_sources(comparison, changes)
    records: list[Record] = []
    for change in changes:
        fields = site_fields(change.site, profile) | {
            name: getattr(change, name) for name in (*_FIGURES, "change_blocks")
        }
        fields.setdefault(comparison.match_by, fields["function"])
        records.append({column: fields[column] for column in _columns(comparison)})
    return records


def _with_sources(comparison: Comparison, changes: Sequence[Change]) -> Profile:
    """The newer profile, with each line's text from the build that the line number belongs to."""
    sources = {}
    for change in sorted(changes, key=lambda change: not change.is_old_site):
        place = (change.site.file, change.site.line)
        sources[place] = (comparison.old if change.is_old_site else comparison.new).profile.sources.get(place, "")
    return replace(comparison.new.profile, sources=sources)


def _side(title: str, side: Amounts, amount: int, total: Total, name: str, style: Style) -> str:
    what = f"{total.noun} " if total.is_count else f"of {total.noun} "
    what = f"{what}in" if side.snapshot is None or total.name == "growth" else f"at {_when(side)} of"
    file = fit(printable(name), style.width // 3, keep_end=True)
    text = f"{title}: {format_amount(amount, is_count=total.is_count)} {what} {file}: "
    return fit(text + command_text(side.process, style.width - width_of(text)), style.width).rstrip(": ")


def _when(side: Amounts) -> str:
    process, snapshot = side.process, side.snapshot
    assert snapshot
    if snapshot.label:
        when = f"'{printable(snapshot.label)}'"
    elif snapshot is process.end and (snapshot is not process.peak or side.measure.when == "end"):
        when = "the end"
    else:
        when = "the peak" if snapshot is process.peak else f"snapshot {process.snapshots.index(snapshot)}"
    return when if snapshot.elapsed_ns is None else f"{when} ({format_duration(snapshot.elapsed_ns)})"
