"""The sites of a profile in order of one measure."""

from __future__ import annotations

from typing import NamedTuple

from heapsnap.analysis.amounts import Amounts, amounts_of, members_of
from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.churn import Churn, churn_by_group
from heapsnap.analysis.growth import Growth, find_growth
from heapsnap.analysis.labels import SCAN_GROUPINGS, LabelBlame
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile
from heapsnap.model.measures import MEASURES

RANKINGS = (*[*MEASURES][:2], "growth", *[*MEASURES][2:])  # the values of --by
_LINES_FOR_A_LABEL = 3


class Ranking(NamedTuple):
    by: str
    amounts: Amounts  # of the whole snapshot or run, whatever the focus
    rows: list[Row]
    sites_left_out: int  # for the limit
    bytes_left_out: int
    # These are by group.
    growth: dict[int, Growth]  # when ranked by growth
    churn: dict[int, Churn]  # for a measure of the whole run
    lines: dict[int, list[Row]]  # when grouped by a label: the lines that allocated most


def rank_sites(profile: Profile, process: Process, blame: Blame, by: str, limit: int | None = None) -> Ranking:
    is_scanned = blame.group_by in SCAN_GROUPINGS
    if by == "growth" and is_scanned:
        raise HeapsnapError("Holders and types have no timeline; use --by=end, or diff two snapshots.")
    amounts = amounts_of(profile, process, "end" if by == "growth" else by, scanned=is_scanned)
    totals = blame.totals(amounts.usage)
    rows = blame.ranked(totals, limit, "blocks" if amounts.measure.is_count else "size")
    site_count, growth = len(totals), {}
    if by == "growth":
        growth = {found.group: found for found in find_growth(blame, members_of(profile, process))}
        live = {group: (size_bytes, blocks) for group, size_bytes, blocks in totals} if growth else {}
        grown = [Row(blame.site(group), *live.get(group, (0, 0)), group) for group in [*growth][:limit]]
        rows = [*grown, *(row for row in rows if row.group not in growth)][:limit]
        site_count += len(growth.keys() - live.keys())
    groups = [row.group for row in rows]
    return Ranking(
        by=by,
        amounts=amounts,
        rows=rows,
        sites_left_out=site_count - len(rows),
        bytes_left_out=totals.total_bytes - sum(row.size_bytes for row in rows),
        growth=growth,
        churn=churn_by_group(blame, process, groups) if amounts.measure.when == "run" else {},
        lines=blame.lines(amounts.usage, groups, _LINES_FOR_A_LABEL) if isinstance(blame, LabelBlame) else {},
    )
