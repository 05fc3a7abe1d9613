"""Whether each limit holds, with the lines to blame."""

from __future__ import annotations

from heapsnap.analysis.budget import Outcome, Result
from heapsnap.model import CaveatKind, Profile
from heapsnap.reports.caveats import caveats, note_lines, wrap
from heapsnap.reports.diff import change_lines, change_records, change_text
from heapsnap.reports.processes import headline
from heapsnap.reports.records import SITE_FIELDS, Form, Record, as_csv, as_json, site_fields
from heapsnap.reports.rows import table_lines
from heapsnap.reports.style import Style
from heapsnap.text import format_amount, format_bytes, format_share, printable

_COLUMNS = (
    *("check", "passed", "peak_bytes", "limit_bytes", "live_bytes", "change_bytes", *SITE_FIELDS),
    *("value", "limit", "row_value"),
)
_SKIP_ADVICE = "If that program does not matter, record with --trace-children-skip=NAME."


def check_report(outcome: Outcome, form: Form, style: Style) -> str:
    profile, process, results = outcome
    notes = caveats(profile, process)
    if form == "text":
        lines = [headline(profile, process, style)]
        for result in results:
            lines += _result_lines(result, profile, style)
        said = {printable(doubt) for result in results for doubt in result.doubts}
        return "\n".join(lines + note_lines([note for note in notes if note not in said], style))
    checks = [(_fields(result), _records(result, profile)) for result in results]
    if form == "json":
        entries = [fields | {"rows": records} for fields, records in checks]
        return as_json({"passed": not outcome.exit_status, "notes": notes, "checks": entries})
    empty = dict.fromkeys(_COLUMNS)
    return as_csv(_COLUMNS, [{**empty, **fields, **record} for fields, records in checks for record in records or [{}]])


def _result_lines(result: Result, profile: Profile, style: Style) -> list[str]:
    first, *others = wrap(_sentence(result, profile), style.width)
    lines = [first if result.passed else style.alarming(first), *others]
    lines += [f"  {line}" for doubt in result.doubts for line in wrap(printable(doubt), style.width - 2)]
    if result.doubts and any(each.kind is CaveatKind.UNRECORDABLE for each in profile.combined.caveats):
        lines += [f"  {line}" for line in wrap(_SKIP_ADVICE, style.width - 2)]
    if result.comparison:
        return lines + change_lines(result.comparison, result.comparison.changes, style)
    is_count, entries = result.limit.is_count, []
    whole = result.figure.amounts.total if result.figure.amounts else 0
    for row in result.rows:
        amount = row.blocks if is_count else row.size_bytes
        entries.append(((format_amount(amount, is_count=is_count), format_share(amount, whole)), row.site))
    return lines + table_lines(entries, profile, style)


def _sentence(result: Result, profile: Profile) -> str:
    limit, figure, is_count = result.limit, result.figure, result.limit.is_count
    status = "FAILED" if result.is_exceeded else "UNKNOWN" if result.doubts else "OK"
    start = f"{status}: {limit.noun} {format_amount(figure.value, is_count=is_count)}"
    asides = [f"{format_bytes(figure.unseen_bytes)} of it resident outside the heap"] * bool(figure.unseen_bytes)
    if limit.name == "end" and figure.amounts and len(profile.processes) > 1:
        asides.append(f"in process {figure.amounts.process.pid}")
    start += f" ({'; '.join(asides)})" if asides else ""
    end = ", but the profile is incomplete" if result.doubts else ""
    if result.baseline is not None:
        change = change_text(result.baseline, figure.value, is_count=is_count)
        return f"{start}, {change} on the baseline; {limit} more is allowed{end}"
    if not result.is_exceeded:
        return f"{start} is within the limit of {limit}{end}"
    return f"{start} is {format_amount(figure.value - result.highest, is_count=is_count)} over the limit of {limit}"


def _fields(result: Result) -> dict[str, object]:
    limit = result.limit
    return {
        "check": "max-increase" if limit.is_increase and limit.name == "peak" else f"max-{limit.name}",
        "passed": result.passed,
        "doubts": [*map(printable, result.doubts)],
        "value": result.figure.value,
        "limit": result.highest,
        "baseline": result.baseline,
        "peak_bytes": result.figure.value if limit.name == "peak" else None,
        "limit_bytes": None if limit.is_count else result.highest,
        "baseline_bytes": None if limit.is_count else result.baseline,
    }


def _records(result: Result, profile: Profile) -> list[Record]:
    is_count, is_live = result.limit.is_count, bool(result.figure.amounts and result.figure.amounts.snapshot)
    if result.comparison:
        changes = change_records(result.comparison, result.comparison.changes)
        rows = [(record["new_blocks" if is_count else "new_bytes"], record) for record in changes]
    else:
        rows = [(row.blocks if is_count else row.size_bytes, site_fields(row.site, profile)) for row in result.rows]
    return [{"live_bytes": value if is_live else None, "row_value": value, **fields} for value, fields in rows]
