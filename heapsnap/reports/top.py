"""One ranking of a profile's sites, as a table or as records."""

from __future__ import annotations

from heapsnap.analysis.amounts import Amounts
from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.churn import Churn
from heapsnap.analysis.growth import Trend
from heapsnap.analysis.labels import LABEL_GROUPINGS
from heapsnap.analysis.ranking import Ranking
from heapsnap.model import Profile
from heapsnap.reports.caveats import caveats, note_lines, wrap
from heapsnap.reports.processes import headline
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import site_label, table_lines
from heapsnap.reports.style import Style, sparkline
from heapsnap.text import (
    fit,
    format_bytes,
    format_count,
    format_duration,
    format_share,
    plural,
    printable,
    valid_unicode,
)

_CHURN_FIELDS = (*Churn._fields, "typical_bytes")
_MINOR_LINE_SHARE = 0.05  # of a thread's or a holder's bytes


def top_report(profile: Profile, blame: Blame, ranking: Ranking, form: Form, style: Style) -> str:
    amounts = ranking.amounts
    notes = [*caveats(profile, amounts.process), *amounts.notes]
    if form == "text":
        lines = [headline(profile, amounts.process, style), *wrap(_title(blame, ranking), style.width), ""]
        lines += ranking_lines(profile, blame, ranking, style) or ["Nothing to show."]
        if ranking.sites_left_out:
            rest = f"{plural(ranking.sites_left_out, f'more {blame.group_by}')}, {format_bytes(ranking.bytes_left_out)}"
            lines += map(style.faint, wrap(f"  and {rest}; --limit=0 shows all", style.width))
        return "\n".join(lines + note_lines(notes, style))
    columns = _columns(blame, ranking)
    records = [_record(profile, blame, ranking, row, columns) for row in ranking.rows]
    if form == "csv":
        return as_csv(columns, records)
    return as_json(
        {
            "by": ranking.by,
            "group_by": blame.group_by,
            "total_bytes": amounts.usage.total_bytes,
            "total_blocks": amounts.usage.total_count if _has_blocks(amounts) else None,
            "rows_left_out": ranking.sites_left_out,
            "bytes_left_out": ranking.bytes_left_out,
            "notes": notes,
            "rows": records,
        }
    )


def ranking_lines(profile: Profile, blame: Blame, ranking: Ranking, style: Style) -> list[str]:
    """The table alone."""
    rows, columns = ranking.rows, _figure_columns(ranking)
    entries = [(figures, row.site) for figures, row in zip(zip(*columns.values(), strict=True), rows, strict=True)]
    headings = [*columns, blame.group_by.capitalize()]
    if blame.group_by in LABEL_GROUPINGS:
        cells = [(figures, site.function) for figures, site in entries]
        made_by = [_made_by(row, ranking.lines[row.group], profile, style) for row in rows]
        return label_lines(cells, headings, style, made_by)
    return table_lines(entries, profile, style, headings)


def label_lines(
    entries: list[tuple[tuple[str, ...], str]], headings: list[str], style: Style, details: list[list[str]]
) -> list[str]:
    """A table whose rows end in a label, which is wrapped instead of cut. Each row has its details below it."""
    if not entries:
        return []
    widths = [max(map(len, column)) for column in zip(headings[:-1], *(row for row, _ in entries), strict=True)]
    indent = " " * (sum(widths) + 2 * len(widths) + 2)
    room = max(style.width - len(indent), 20)

    def prefix(figures: tuple[str, ...] | list[str]) -> str:
        return "".join(f"  {cell:>{width}}" for cell, width in zip(figures, widths, strict=True)) + "  "

    lines = [style.faint(prefix(headings[:-1]) + headings[-1])]
    for (figures, label), below in zip(entries, details, strict=True):
        first, *others = [printable(label)] if style.full_names else wrap(printable(label), room)
        lines += [prefix(figures) + style.place(first), *(indent + style.place(line) for line in others)]
        lines += [indent + style.faint(line if style.full_names else fit(line, room)) for line in below]
    return lines


def _made_by(row: Row, lines: list[Row], profile: Profile, style: Style) -> list[str]:
    return [
        f"{format_share(line.size_bytes, row.size_bytes):>4} from {site_label(line.site, profile, style.width // 2)}"
        for line in lines
        if line.size_bytes > _MINOR_LINE_SHARE * row.size_bytes
    ]


def _figure_columns(ranking: Ranking) -> dict[str, list[str]]:
    rows, amounts, measure = ranking.rows, ranking.amounts, ranking.amounts.measure
    sizes, blocks = [format_bytes(row.size_bytes) for row in rows], [format_count(row.blocks) for row in rows]
    if ranking.by == "growth":
        found = [ranking.growth.get(row.group) for row in rows]
        return {
            "Growth": [format_bytes(growth.growth_bytes, signed=True) if growth else "" for growth in found],
            "At end": sizes,
            "Trend": [
                f"{growth.trend} {sparkline(growth.shape)}" if growth else str(Trend.NO_GROWTH) for growth in found
            ],
        }
    shares = [format_share(row.blocks if measure.is_count else row.size_bytes, amounts.total) for row in rows]
    if measure.is_count:
        columns = {measure.count_heading: blocks, "Share": shares, measure.bytes_heading: sizes}
    else:
        columns = {measure.bytes_heading: sizes, "Share": shares}
        columns |= {measure.count_heading: blocks} if _has_blocks(amounts) else {}
    if ranking.churn:
        churns = [ranking.churn[row.group] for row in rows]
        extras = {
            "Size": [format_bytes(churn.typical_bytes) for churn in churns],
            "Life": [format_duration(ns) if (ns := churn.typical_lifetime_ns) else "" for churn in churns],
            "Copied": [format_bytes(churn.regrown_bytes or 0) if churn.is_regrown else "" for churn in churns],
        }
        columns |= {heading: cells for heading, cells in extras.items() if any(cells) and heading not in columns}
    return columns


def _has_blocks(amounts: Amounts) -> bool:
    """Massif counts no blocks."""
    return bool(amounts.usage.total_count) or not amounts.usage.total_bytes


def _title(blame: Blame, ranking: Ranking) -> str:
    amounts = ranking.amounts
    process, snapshot, usage = amounts.process, amounts.snapshot, amounts.usage
    amount = format_bytes(usage.total_bytes)
    if usage.total_count:
        amount += f" in {plural(usage.total_count, amounts.measure.counted)}"
    title = "Likeliest leaks first; live" if ranking.by == "growth" else amounts.measure.title
    if snapshot and amounts.notes:
        title += f" at snapshot {process.snapshots.index(snapshot)}"
    elif snapshot:
        title += f" at the {'sampled ' * process.peak_is_sampled}peak" if ranking.by == "peak" else " at the end"
    title += f"{summed_ends(amounts)}: {amount}"
    return title + (f"; only within {printable(' or '.join(blame.focus))}" if blame.focus else "")


def summed_ends(amounts: Amounts) -> str:
    count = amounts.ends_summed
    return f", summed over the ends of {plural(count, 'finished process')}" if count else ""


def _columns(blame: Blame, ranking: Ranking) -> list[str]:
    measure = ranking.amounts.measure
    columns = [measure.bytes_field, measure.count_field, *["growth_bytes", "trend"] * (ranking.by == "growth")]
    if blame.group_by in LABEL_GROUPINGS:
        columns += [blame.group_by, "lines"]
    else:
        columns += ["package"] if blame.group_by == "package" else SITE_FIELDS
    columns += ["stack"] * (blame.group_by == "stack") + [*_CHURN_FIELDS] * (measure.when == "run")
    return [*dict.fromkeys(columns)]


def _record(profile: Profile, blame: Blame, ranking: Ranking, row: Row, columns: list[str]) -> Record:
    growth, measure = ranking.growth.get(row.group), ranking.amounts.measure
    fields = site_fields(row.site, profile)
    if churn := ranking.churn.get(row.group):
        fields |= {name: getattr(churn, name) for name in _CHURN_FIELDS}
    if blame.group_by == "package" or blame.group_by in LABEL_GROUPINGS:
        fields[blame.group_by] = fields["function"]
    fields |= {
        measure.bytes_field: row.size_bytes,
        measure.count_field: row.blocks if _has_blocks(ranking.amounts) else None,
        "growth_bytes": growth.growth_bytes if growth else 0,
        "trend": str(growth.trend if growth else Trend.NO_GROWTH),
        "stack": [valid_unicode(str(frame)) for frame in row.site.traceback],
        "lines": [valid_unicode(str(line.site)) for line in ranking.lines.get(row.group, ())],
    }
    return {column: fields[column] for column in columns}
