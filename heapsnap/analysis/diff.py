"""What changed between two snapshots, of one run or of two builds in different folders."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from heapsnap.analysis.blame import Blame, Site, site_of
from heapsnap.analysis.names import CLONE_MARK, RUST_HASH, VAGUE_FILES
from heapsnap.analysis.ranking import nearest_tree
from heapsnap.errors import HeapsnapError
from heapsnap.model import EndingKind, Process, Profile, Snapshot
from heapsnap.model.selection import select_process, select_snapshot
from heapsnap.text import printable

MatchBy = Literal["function", "line", "file", "package"]
MATCHINGS: tuple[MatchBy, ...] = ("function", "line", "file", "package")

# What a compiler adds to a name, differently in each build.
_BUILD_MARKS = rf"{CLONE_MARK}|{RUST_HASH}|\[[0-9a-f]{{8,16}}\]"


class Moment(NamedTuple):
    profile: Profile
    process: Process
    snapshot: Snapshot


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


class Comparison(NamedTuple):
    old: Moment
    new: Moment
    match_by: MatchBy
    changes: list[Change]  # largest first, whatever the sign

    @property
    def change_bytes(self) -> int:
        return self.new.snapshot.heap_bytes - self.old.snapshot.heap_bytes


def choose_moments(
    old: Profile, new: Profile, process_name: str | None, old_at: str | None, new_at: str | None
) -> tuple[Moment, Moment]:
    """By default, two runs are judged by their peaks, and two looks at one job by their ends."""
    if old is new and (old_at is None or old_at == new_at):
        raise HeapsnapError("Give a second profile, or choose two snapshots of this one with --from and --to.")
    usual = "end" if _is_one_run(old, new) else "peak"
    return moment_of(old, process_name, old_at or usual), moment_of(new, process_name, new_at or usual)


def moment_of(profile: Profile, process_name: str | None, when: str) -> Moment:
    process = select_process(profile, process_name)
    ends = {"peak": process.peak, "end": process.end}
    snapshot = nearest_tree(process, ends[when]) if when in ends else None
    return Moment(profile, process, snapshot if snapshot and snapshot.has_tree else select_snapshot(process, when))


def _is_one_run(old: Profile, new: Profile) -> bool:
    first, second = old.processes[0], new.processes[0]
    same_start = old.started_unix_ns == new.started_unix_ns and first.pid == second.pid
    return old is new or (same_start and any(process.ending.kind == EndingKind.RUNNING for process in old.processes))


def compare(
    old: Moment, new: Moment, match_by: MatchBy = "function", *, focus: Sequence[str] = (), hide: Sequence[str] = ()
) -> Comparison:
    """Matches by function and file, and lines within those by their text, so that shifted lines are no change."""
    is_one_run = _is_one_run(old.profile, new.profile)
    sides = [_lines(moment, match_by, focus, hide) for moment in (old, new)]
    if focus and not any(sides):
        raise HeapsnapError(f"Nothing within --focus {printable(' or '.join(focus))} is live in either snapshot.")
    files = _common_names([{site.file for site, _, _ in side} for side in sides], is_one_run)
    groups: dict[object, dict[object, Change]] = defaultdict(dict)
    for moment, side, is_new in zip((old, new), sides, (False, True), strict=True):
        for site, size_bytes, blocks in side:
            function = site.function if is_one_run else _lasting_name(site)
            line = site.line if is_one_run else moment.profile.sources.get((site.file, site.line), "").strip()
            line = line or site.line
            file = files[site.file]
            key = {"function": (file, function), "line": (file, function, line), "package": site.function}.get(
                match_by, file or site.module.rpartition("/")[2] or function
            )
            amounts = (0, size_bytes, 0, blocks) if is_new else (size_bytes, 0, blocks, 0)
            part = Change(site._replace(function=function), *amounts, not is_new)
            groups[key][line] = _sum(part, [part, groups[key][line]]) if line in groups[key] else part
    changes = [_whole([*lines.values()], match_by) for lines in groups.values()]
    changes = [change for change in changes if change.change_bytes]
    changes.sort(key=lambda change: (-abs(change.change_bytes), -change.change_bytes, change.site))
    return Comparison(old, new, match_by, changes)


def _lines(moment: Moment, match_by: MatchBy, focus: Sequence[str], hide: Sequence[str]) -> list[tuple[Site, int, int]]:
    group_by: MatchBy = "package" if match_by == "package" else "line"
    # The code in focus may be in only one of the builds.
    blame = Blame(moment.profile.stacks, group_by, focus=focus, hide=hide, must_match=False)
    return [(site_of(frame, group_by), size, blocks) for frame, size, blocks in blame.by_frame(moment.snapshot.usage)]


def _lasting_name(site: Site) -> str:
    module = site.module.rpartition("/")[2]
    if not site.file and site.function.startswith(f"{module or '???'}+0x"):  # offsets move with each build
        return f"stripped code of {module.partition('.so')[0] or 'unknown modules'}"
    return site.function if site.file.endswith(".py") else re.sub(_BUILD_MARKS, "", site.function)


def _common_names(sides: list[set[str]], is_one_run: bool) -> dict[str, tuple[str, ...]]:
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
            names["/".join(parts)] = tuple(parts if is_one_run else parts[-depth:])
    return names | {"": ()}


def _whole(lines: list[Change], match_by: MatchBy) -> Change:
    change_bytes = sum(line.change_bytes for line in lines)
    total = _sum(max(lines, key=lambda line: line.change_bytes * change_bytes), lines)
    if match_by == "file" and (total.site.file or total.site.module):
        return total._replace(site=total.site._replace(function="", line=0))
    return total


def _sum(example: Change, parts: Iterable[Change]) -> Change:
    """The parts' figures at the example's site."""
    old_bytes, new_bytes, old_blocks, new_blocks = map(sum, zip(*(part[1:5] for part in parts), strict=True))
    return Change(example.site, old_bytes, new_bytes, old_blocks, new_blocks, example.is_old_site)
