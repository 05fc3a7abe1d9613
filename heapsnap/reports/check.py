"""The verdicts on a profile's peak, with the lines to blame."""

from __future__ import annotations

from heapsnap.analysis.budget import Outcome, Verdict
from heapsnap.reports.caveats import caveat_lines, caveats, wrap
from heapsnap.reports.diff import change_lines, change_records, change_text
from heapsnap.reports.processes import headline
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import size_lines
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes

_COLUMNS = ("check", "passed", "peak_bytes", "limit_bytes", "live_bytes", "change_bytes", *SITE_FIELDS)


def check_report(outcome: Outcome, form: Form, style: Style) -> str:
    (profile, process, snapshot), verdicts, rows, comparison = outcome
    lines = [headline(profile, process, style)]
    checks: list[dict[str, object]] = []
    table: list[Record] = []
    for verdict in verdicts:
        first, *others = wrap(_sentence(verdict), style.width)
        lines += [first if verdict.passed else style.alarming(first), *others]
        records: list[Record] = []
        if verdict.increase is not None and comparison:
            grown = comparison.changes
            lines += change_lines(comparison, grown, style)
            records = [{"live_bytes": record["new_bytes"], **record} for record in change_records(comparison, grown)]
        elif not verdict.passed:
            lines += size_lines(rows, snapshot.heap_bytes, profile, style)
            records = [{"live_bytes": row.size_bytes} | site_fields(row.site, profile) for row in rows]
        check: dict[str, object] = {
            "check": "max-peak" if verdict.increase is None else "max-increase",
            "passed": verdict.passed,
            "peak_bytes": verdict.peak_bytes,
            "limit_bytes": verdict.limit_bytes,
            "baseline_bytes": verdict.baseline_bytes,
        }
        checks.append(check | {"rows": records})
        table += [{**dict.fromkeys(_COLUMNS), **check, **record} for record in records or [{}]]
    if form == "json":
        return as_json({"passed": outcome.passed, "notes": caveats(profile, process), "checks": checks})
    return as_csv(_COLUMNS, table) if form == "csv" else "\n".join(lines + caveat_lines(profile, process, style))


def _sentence(verdict: Verdict) -> str:
    start = f"{'OK' if verdict.passed else 'FAILED'}: peak heap {format_bytes(verdict.peak_bytes)}"
    if verdict.baseline_bytes is not None:
        change = change_text(verdict.baseline_bytes, verdict.peak_bytes)
        return f"{start}, {change} on the baseline; {verdict.increase} more is allowed"
    if verdict.passed:
        return f"{start} is within the limit of {format_bytes(verdict.limit_bytes)}"
    excess = format_bytes(verdict.peak_bytes - verdict.limit_bytes)
    return f"{start} is {excess} over the limit of {format_bytes(verdict.limit_bytes)}"
