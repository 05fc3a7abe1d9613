"""What changed between two snapshots, of one run or of two builds in different folders."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from heapsnap.analysis.amounts import Amounts, amounts_of, has_measure, members_of
from heapsnap.analysis.blame import GroupBy, Site, site_of
from heapsnap.analysis.growth import find_growth
from heapsnap.analysis.labels import LABEL_GROUPINGS, SCAN_GROUPINGS, blame_for
from heapsnap.analysis.names import CLONE_MARK, RUST_HASH, VAGUE_FILES
from heapsnap.errors import HeapsnapError
from heapsnap.model import EndingKind, Process, Profile
from heapsnap.model.measures import MEASURES
from heapsnap.model.selection import select_process
from heapsnap.text import printable

MATCHINGS: tuple[GroupBy, ...] = ("function", "line", "file", "package", *LABEL_GROUPINGS)

# What changes in a holder's path while it stays the same holder: "→ 300 Pricer", "(shared with app.cache)".
_HOLDER_DETAILS = r"(?<=→ )\d[\d,.]* (?:[kMG] )?| \((?:partly )?shared with .*\)$"
# What a compiler adds to a name, differently in each build.
_BUILD_MARKS = rf"{CLONE_MARK}|{RUST_HASH}|\[[0-9a-f]{{8,16}}\]"


class Change(NamedTuple):
    site: Site  # as the newer profile has it, if it does; for a function, with the line that changed most
    old_bytes: int
    new_bytes: int
    old_blocks: int
    new_blocks: int
    is_old_site: bool = False  # the line number is the older build's

    @property
    def change_bytes(self) -> int:
        return self.new_bytes - self.old_bytes

    @property
    def change_blocks(self) -> int:
        return self.new_blocks - self.old_blocks

    def amount(self, is_count: bool) -> int:
        return self.change_blocks if is_count else self.change_bytes


class Total(NamedTuple):
    """One measure of both sides as wholes."""

    name: str
    noun: str
    is_count: bool
    old: int
    new: int


class Comparison(NamedTuple):
    old: Amounts
    new: Amounts
    match_by: GroupBy
    total: Total
    changes: list[Change]  # largest first, whatever the sign


def choose_sides(
    old: Profile,
    new: Profile,
    process_name: str | None,
    by: str | None = None,
    match_by: GroupBy = "function",
    at: tuple[str | None, str | None] = (None, None),
) -> tuple[Amounts, Amounts]:
    """By default, two runs are judged by their peaks, and two snapshots of one job by their ends."""
    is_scanned = match_by in SCAN_GROUPINGS
    if any(at) and by not in (None, "peak", "end"):
        raise HeapsnapError(f"--by={by} is a figure of a whole profile, so --at, --from and --to do not apply.")
    if old is new and (at[0] is None or at[0] == at[1]):
        raise HeapsnapError("Give a second profile, or choose two snapshots of this one with --from and --to.")
    by = "end" if by == "growth" else by or ("end" if is_scanned or is_one_run(old, new) else "peak")
    old_side, new_side = (
        amounts_of(profile, select_process(profile, process_name), by, at=when or "", scanned=is_scanned)
        for profile, when in zip((old, new), at, strict=True)
    )
    return old_side, new_side


def totals(old: Amounts, new: Amounts) -> list[Total]:
    """Of every measure that both processes have, and of the footprint."""
    found = [
        Total(name, measure.noun, measure.is_count, _total(old.process, name), _total(new.process, name))
        for name, measure in MEASURES.items()
        if has_measure(old.process, measure) and has_measure(new.process, measure)
    ]
    if old.profile.footprint and new.profile.footprint and new.process is new.profile.combined:
        peaks = old.profile.footprint.peak.total_bytes, new.profile.footprint.peak.total_bytes
        found.append(Total("footprint", "peak footprint", False, *peaks))
    return found


def _total(process: Process, name: str) -> int:
    measure = MEASURES[name]
    if not measure.key:
        return (process.peak if measure.when == "peak" else process.end).heap_bytes
    return process.measures[measure.key].total_count if measure.is_count else process.measures[measure.key].total_bytes


def is_one_run(old: Profile, new: Profile) -> bool:
    first, second = old.processes[0], new.processes[0]
    same_start = old.started_unix_ns == new.started_unix_ns and first.pid == second.pid
    return old is new or (same_start and any(process.ending.kind == EndingKind.RUNNING for process in old.processes))


def compare(
    old: Amounts,
    new: Amounts,
    match_by: GroupBy = "function",
    *,
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
    of_growth: bool = False,
) -> Comparison:
    """Matches by function and file, and lines within those by their text, so that shifted lines are no change."""
    is_same_run, measure = is_one_run(old.profile, new.profile), new.measure
    sides = [_lines(amounts, match_by, focus, hide, of_growth) for amounts in (old, new)]
    if focus and not any(sides):
        raise HeapsnapError(f"Nothing within --focus {printable(' or '.join(focus))} is live in either snapshot.")
    files = common_names([{site.file for site, _, _ in side} for side in sides], is_same_run)
    groups: dict[object, dict[object, Change]] = defaultdict(dict)
    for amounts, side, is_new in zip((old, new), sides, (False, True), strict=True):
        for site, size_bytes, blocks in side:
            is_label = match_by in LABEL_GROUPINGS
            function = site.function if is_same_run or is_label else lasting_name(site)
            line = site.line if is_same_run else amounts.profile.sources.get((site.file, site.line), "").strip()
            line = line or site.line
            file = files[site.file]
            keys = {"function": (file, function), "line": (file, function, line), "package": site.function}
            key = keys.get(match_by, file or site.module.rpartition("/")[2] or function)
            key = re.sub(_HOLDER_DETAILS, "", function) if is_label else key
            figures = (0, size_bytes, 0, blocks) if is_new else (size_bytes, 0, blocks, 0)
            part = Change(site._replace(function=function), *figures, not is_new)
            groups[key][line] = _sum(part, [part, groups[key][line]]) if line in groups[key] else part
    is_count = measure.is_count
    changes = [_whole([*lines.values()], match_by, is_count) for lines in groups.values()]
    changes = [change for change in changes if change.amount(is_count)]
    changes.sort(key=lambda change: (-abs(change.amount(is_count)), -change.amount(is_count), change.site))
    if of_growth:
        total = Total("growth", "growth", False, *(sum(size_bytes for _, size_bytes, _ in side) for side in sides))
    else:
        total = Total(measure.name, measure.noun, is_count, old.total, new.total)
    return Comparison(old, new, match_by, total, changes)


def _lines(
    amounts: Amounts, match_by: GroupBy, focus: Sequence[str], hide: Sequence[str], of_growth: bool
) -> list[tuple[Site, int, int]]:
    group_by: GroupBy = "line" if match_by in ("function", "file") else match_by
    # The code in focus may be in only one of the builds.
    blame = blame_for(amounts.profile.stacks, group_by, focus=focus, hide=hide, must_match=False)
    if of_growth:
        found = find_growth(blame, members_of(amounts.profile, amounts.process))
        return [(blame.site(growth.group), growth.growth_bytes, 0) for growth in found]
    if group_by in LABEL_GROUPINGS:
        return [(blame.site(group), size, blocks) for group, size, blocks in blame.totals(amounts.usage)]
    return [(site_of(frame, group_by), size, blocks) for frame, size, blocks in blame.by_frame(amounts.usage)]


def lasting_name(site: Site) -> str:
    module = site.module.rpartition("/")[2]
    if not site.file and site.function.startswith(f"{module or '???'}+0x"):  # offsets move with each build
        return f"stripped code of {module.partition('.so')[0] or 'unknown modules'}"
    return site.function if site.file.endswith(".py") else re.sub(_BUILD_MARKS, "", site.function)


def common_names(sides: list[set[str]], is_same_run: bool) -> dict[str, tuple[str, ...]]:
    """For each path, its shortest ending that tells it from the others on its side."""
    by_name: dict[str, list[list[list[str]]]] = defaultdict(lambda: [[], []])
    for index, paths in enumerate(sides):
        for path in paths:
            by_name[path.rpartition("/")[2]][index].append(path.split("/"))
    names = {}
    for name, namesakes in by_name.items():
        depth = 2 if name in VAGUE_FILES else 1
        while any(len({tuple(parts[-depth:]) for parts in side}) < len(side) for side in namesakes):
            depth += 1
        for parts in (*namesakes[0], *namesakes[1]):
            names["/".join(parts)] = tuple(parts if is_same_run else parts[-depth:])
    return names | {"": ()}


def _whole(lines: list[Change], match_by: GroupBy, is_count: bool) -> Change:
    amount = sum(line.amount(is_count) for line in lines)
    total = _sum(max(lines, key=lambda line: line.amount(is_count) * amount), lines)
    if match_by == "file" and (total.site.file or total.site.module):
        return total._replace(site=total.site._replace(function="", line=0))
    return total


def _sum(example: Change, parts: Iterable[Change]) -> Change:
    """The parts' figures at the example's site."""
    old_bytes, new_bytes, old_blocks, new_blocks = map(sum, zip(*(part[1:5] for part in parts), strict=True))
    return Change(example.site, old_bytes, new_bytes, old_blocks, new_blocks, example.is_old_site)
