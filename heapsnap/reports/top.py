"""One ranking of a profile's sites, as a table or as records."""

from __future__ import annotations

from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.growth import Trend
from heapsnap.analysis.ranking import Ranking
from heapsnap.model import Profile
from heapsnap.reports.caveats import caveat_lines, caveats, wrap
from heapsnap.reports.processes import headline
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import table_lines
from heapsnap.reports.style import Style, sparkline
from heapsnap.text import format_bytes, format_count, format_share, plural, printable, valid_unicode


def top_report(profile: Profile, blame: Blame, ranking: Ranking, form: Form, style: Style) -> str:
    if form == "text":
        lines = [headline(profile, ranking.process, style), *wrap(_title(blame, ranking), style.width), ""]
        lines += ranking_lines(profile, blame, ranking, style) or ["Nothing to show."]
        if ranking.sites_left_out:
            rest = f"{plural(ranking.sites_left_out, f'more {blame.group_by}')}, {format_bytes(ranking.bytes_left_out)}"
            lines += map(style.faint, wrap(f"  and {rest}; --limit=0 shows all", style.width))
        return "\n".join(lines + caveat_lines(profile, ranking.process, style))
    columns = _columns(blame, ranking)
    records = [_record(profile, ranking, row, columns) for row in ranking.rows]
    if form == "csv":
        return as_csv(columns, records)
    return as_json(
        {
            "by": ranking.by,
            "group_by": blame.group_by,
            "total_bytes": ranking.total_bytes,
            "total_blocks": ranking.total_blocks if _has_blocks(ranking) else None,
            "rows_left_out": ranking.sites_left_out,
            "bytes_left_out": ranking.bytes_left_out,
            "notes": caveats(profile, ranking.process),
            "rows": records,
        }
    )


def ranking_lines(profile: Profile, blame: Blame, ranking: Ranking, style: Style) -> list[str]:
    """The table alone."""
    rows = ranking.rows
    columns: dict[str, list[str]] = {}
    sizes, blocks = [format_bytes(row.size_bytes) for row in rows], [format_count(row.blocks) for row in rows]
    if ranking.by == "growth":
        found = [ranking.growth.get(row.group) for row in rows]
        columns["Growth"] = [format_bytes(growth.growth_bytes, signed=True) if growth else "" for growth in found]
        columns["At end"] = sizes
        columns["Trend"] = [
            f"{growth.trend} {sparkline(growth.shape)}" if growth else str(Trend.NO_GROWTH) for growth in found
        ]
    elif ranking.by == "allocations":
        columns["Allocations"] = blocks
        columns["Share"] = [format_share(row.blocks, ranking.total_blocks) for row in rows]
        columns["Allocated"] = sizes
    else:
        columns["Live" if ranking.snapshot else "Allocated"] = sizes
        columns["Share"] = [format_share(row.size_bytes, ranking.total_bytes) for row in rows]
        if _has_blocks(ranking):
            columns["Blocks" if ranking.snapshot else "Allocations"] = blocks
    entries = [(figures, row.site) for figures, row in zip(zip(*columns.values(), strict=True), rows, strict=True)]
    return table_lines(entries, profile, style, [*columns, blame.group_by.capitalize()])


def _has_blocks(ranking: Ranking) -> bool:
    """Massif counts no blocks."""
    return bool(ranking.total_blocks) or not ranking.total_bytes


def _title(blame: Blame, ranking: Ranking) -> str:
    process, snapshot = ranking.process, ranking.snapshot
    amount = format_bytes(ranking.total_bytes)
    if ranking.total_blocks:
        amount += f" in {plural(ranking.total_blocks, 'block')}"
    if snapshot is None:
        title = f"Allocated over the whole run, freed or not: {amount}"
    else:
        if snapshot is (process.peak if ranking.by == "peak" else process.end):
            when = f"the {'sampled ' * process.peak_is_sampled}peak" if ranking.by == "peak" else "the end"
        else:
            when = f"the {'largest' if ranking.by == 'peak' else 'last'} snapshot that has stacks"
        title = f"{'Likeliest leaks first; live' if ranking.by == 'growth' else 'Live'} at {when}: {amount}"
    return title + (f"; only within {printable(' or '.join(blame.focus))}" if blame.focus else "")


def _columns(blame: Blame, ranking: Ranking) -> list[str]:
    figures = ["live_bytes", "live_blocks"] if ranking.snapshot else ["allocated_bytes", "allocations"]
    names = ["package"] if blame.group_by == "package" else [*SITE_FIELDS]
    return (
        figures + ["growth_bytes", "trend"] * (ranking.by == "growth") + names + ["stack"] * (blame.group_by == "stack")
    )


def _record(profile: Profile, ranking: Ranking, row: Row, columns: list[str]) -> Record:
    growth = ranking.growth.get(row.group)
    fields = site_fields(row.site, profile)
    fields |= {
        columns[0]: row.size_bytes,
        columns[1]: row.blocks if _has_blocks(ranking) else None,
        "growth_bytes": growth.growth_bytes if growth else 0,
        "trend": str(growth.trend if growth else Trend.NO_GROWTH),
        "package": fields["function"],
        "stack": [valid_unicode(str(frame)) for frame in row.site.traceback],
    }
    return {column: fields[column] for column in columns}
