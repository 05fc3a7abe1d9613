"""Groups and narrows stacks by their labels: the thread that allocated, and a block's type and holder."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from heapsnap.analysis.blame import Blame, GroupBy, Row, Site
from heapsnap.errors import HeapsnapError
from heapsnap.model import (
    Caveat,
    CaveatKind,
    Frame,
    FrameKind,
    Process,
    Profile,
    Snapshot,
    StackTable,
    StackTableBuilder,
    Usage,
)
from heapsnap.text import printable

LABEL_GROUPINGS: tuple[GroupBy, ...] = ("thread", "pool", "type", "holder")
SCAN_GROUPINGS: tuple[GroupBy, ...] = ("type", "holder")  # only a scan of the heap gives these labels
_UNLABELLED = {"type": "(no type)", "holder": "(not scanned)"}
_UNKNOWN_THREAD = "(unknown)"  # in a profile that was merged with an older one
_MOST_NAMES_SHOWN = 8


def pool_of(thread: str) -> str:
    """Threads whose names differ only in a number are one pool, whose name is a pattern for --thread."""
    return re.sub(r"\d+", "*", thread)


def label_values(stacks: StackTable, group_by: GroupBy) -> list[str]:
    """One for each of the table's sets of labels."""
    label_sets = map(dict, stacks.label_sets)
    if group_by in _UNLABELLED:
        return [labels.get(group_by, _UNLABELLED[group_by]) for labels in label_sets]
    threads = [labels.get("thread", _UNKNOWN_THREAD) for labels in label_sets]
    if set(threads) == {_UNKNOWN_THREAD}:
        raise HeapsnapError("This profile does not tell threads apart; record it again with `heapsnap run`.")
    return [*map(pool_of, threads)] if group_by == "pool" else threads


def under_label(stacks: StackTable, usage: Usage, group_by: GroupBy) -> tuple[StackTable, Usage]:
    """The usage over a new table, whose outermost frames are a label's value; a holder's has one for each step."""
    builder, rows = StackTableBuilder(), []
    steps = [
        [Frame(step, kind=FrameKind.MARKER) for step in value.split(" → ")] for value in label_values(stacks, group_by)
    ]
    for stack, size_bytes, count in usage:
        rows.append((builder.add([*steps[stacks.twins.get(stack, 0)], *stacks.traceback(stack)]), size_bytes, count))
    return builder.table, Usage.from_rows(rows)


def blame_for(
    stacks: StackTable,
    group_by: GroupBy,
    *,
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
    must_match: bool = True,
) -> Blame:
    kind = LabelBlame if group_by in LABEL_GROUPINGS else Blame
    return kind(stacks, group_by, focus=focus, hide=hide, must_match=must_match)


class LabelBlame(Blame):
    """Its groups are the values of a label, and each site has that value as its function."""

    def __init__(
        self,
        stacks: StackTable,
        group_by: GroupBy,
        *,
        focus: Sequence[str] = (),
        hide: Sequence[str] = (),
        must_match: bool = True,
    ) -> None:
        self.by_line = Blame(stacks, focus=focus, hide=hide, must_match=must_match)
        vars(self).update(vars(self.by_line), group_by=group_by)
        numbers: dict[str, int] = {}
        set_groups = [numbers.setdefault(value, len(numbers) + 1) for value in label_values(stacks, group_by)]
        self._values = ["", *numbers]
        in_focus = self.by_line.groups
        self.groups = array("I", map(bool, in_focus))  # the first set of labels is group 1
        for stack, label_set_id in stacks.twins.items():
            self.groups[stack] *= set_groups[label_set_id]

    @property
    def group_limit(self) -> int:
        return len(self._values)

    def site(self, group: int) -> Site:
        return Site(self._values[group])

    def lines(self, usage: Usage, groups: Sequence[int], limit: int) -> dict[int, list[Row]]:
        """For each of the groups, the lines that allocated most of it."""
        wanted = set(groups)
        parts: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for stack, size_bytes, count in usage:
            if self.groups[stack] in wanted:
                parts[self.groups[stack]].append((self.by_line.groups[stack], size_bytes, count))
        return {group: self.by_line.ranked(Usage.from_rows(parts[group]), limit) for group in groups}


def only_threads(profile: Profile, patterns: Sequence[str]) -> Profile:
    """The blocks of the threads whose names match a pattern. Its peaks are the highest of their snapshots."""
    stacks = profile.stacks
    names = label_values(stacks, "thread")
    is_kept = [any(fnmatchcase(name, pattern) for pattern in patterns) for name in names]
    asked = " or ".join(patterns)
    if not any(is_kept):
        pools = ", ".join([*dict.fromkeys(map(pool_of, names))][:_MOST_NAMES_SHOWN])
        raise HeapsnapError(printable(f"No thread matches --thread {asked}; the profile has {pools}."))
    dropped = len(stacks)
    moved = array("I", range(dropped)) if is_kept[0] else array("I", [dropped]) * dropped
    for stack, label_set_id in stacks.twins.items():
        moved[stack] = stack if is_kept[label_set_id] else dropped
    caveat = Caveat(CaveatKind.SOME_THREADS, asked)
    processes = tuple(_narrowed(process, moved, caveat) for process in profile.processes)
    return replace(profile, processes=processes, footprint=None)


def _narrowed(process: Process, moved: array[int], caveat: Caveat) -> Process:
    def narrow(usage: Usage) -> Usage:
        kept = usage.regroup(moved)
        count = len(kept) - (kept.stack_limit > len(moved))
        return Usage(kept.stacks[:count], kept.sizes[:count], kept.counts[:count])

    copies: dict[Snapshot | None, Snapshot] = {}
    for snapshot in process.snapshots:
        base, changes = copies.get(snapshot.base), narrow(snapshot.changes or Usage())
        heap_bytes = changes.total_bytes + (base.heap_bytes if base else 0)
        copies[snapshot] = replace(
            snapshot, heap_bytes=heap_bytes, extra_bytes=0, stack_bytes=0, unseen_bytes=0, changes=changes, base=base
        )
    return replace(
        process,
        snapshots=tuple(copies.values()),
        peak=max(copies[process.peak], *copies.values(), key=lambda snapshot: snapshot.heap_bytes),
        end=copies[process.end],
        peak_is_sampled=True,
        peak_unseen_bytes=0,
        highest_with_unseen_bytes=0,
        mapped_history=(),
        measures={key: narrow(usage) for key, usage in process.measures.items()},
        mapped=tuple(site for site in process.mapped if moved[site.stack] == site.stack),
        failures=tuple(failure for failure in process.failures if moved[failure.stack] == failure.stack),
        caveats=(*process.caveats, caveat),
    )
