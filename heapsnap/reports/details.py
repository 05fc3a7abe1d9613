"""What `heapsnap print` shows below the summary: the processes, then one's header, graph, trees and snapshots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.processes import processes_that_matter
from heapsnap.model import Process, Profile, Snapshot
from heapsnap.model.selection import nearest_tree, process_ids, select_snapshot
from heapsnap.reports.caveats import wrap
from heapsnap.reports.graph import DETAILED, PEAK, PLAIN, Bar, graph
from heapsnap.reports.processes import ending_text, process_heading, process_table
from heapsnap.reports.snapshot_table import RULE, table_heading, table_row
from heapsnap.reports.style import Style
from heapsnap.reports.tree import TreeOptions, TreeWriter
from heapsnap.text import format_bytes, format_duration, printable

_LISTED_PROCESSES = 15
_LISTED_SNAPSHOTS = 6
_WIDE_TABLE_COLUMNS = 104


def chosen_trees(process: Process, names: Sequence[str], show_all: bool) -> list[Snapshot]:
    """The snapshots that were named, or all that have a tree, or else the peak."""
    if show_all:
        return [snapshot for snapshot in process.snapshots if snapshot.has_tree]
    if names:
        return list(dict.fromkeys(select_snapshot(process, name) for name in names))
    peak = nearest_tree(process, process.peak)
    return [peak] if peak.has_tree else []


class GraphSize(NamedTuple):
    columns: int
    rows: int


def write_details(
    profile: Profile,
    process: Process,
    trees: Sequence[Snapshot],
    output: BinaryIO,
    *,
    blame: Blame,
    style: Style,
    options: TreeOptions,
    graph_size: GraphSize,
) -> None:
    table = _Table(profile, process, is_wide=style.width >= _WIDE_TABLE_COLUMNS or not output.isatty())
    marks = dict.fromkeys(trees, DETAILED) | {process.peak: PEAK}
    bars = [Bar(s.time, s.total_bytes, marks.get(s, DETAILED if s.label else PLAIN)) for s in process.snapshots]
    drawing = graph(bars, profile.time_unit, *graph_size)
    header = f"{_header(profile, process)}\n" if options.is_full or len(profile.processes) > 1 else ""
    output.write(f"{_process_list(profile, style)}{header}{drawing}\n".encode())
    writer = TreeWriter(profile, blame, options, style)
    if options.is_full:
        output.write("".join([_overview(process), table.heading, *map(table.row, process.snapshots)]).encode())
        for snapshot in trees:
            output.write(f"\n{table.heading}{table.row(snapshot)}".encode())
            writer.write(snapshot, output)
        return
    for snapshot in trees:
        output.write(f"{style.strong(table.title(snapshot))}\n".encode())
        writer.write(snapshot, output)
        output.write(b"\n")
    listed = _few_snapshots(process)
    hint = "--snapshot=N shows another tree, and --full everything."
    if len(listed) < len(process.snapshots):
        hint = f"{len(listed)} of {len(process.snapshots):,} snapshots. {hint}"
    lines = [table.heading, *map(table.row, listed), *(f"{style.faint(line)}\n" for line in wrap(hint, style.width))]
    output.write("".join(lines).encode())


def _few_snapshots(process: Process) -> list[Snapshot]:
    """The peak, the last, some named ones and some that are evenly spread; those with a tree if there are enough."""

    def spread(snapshots: list[Snapshot]) -> list[Snapshot]:
        return snapshots[:: -(-len(snapshots) // _LISTED_SNAPSHOTS) or 1]

    snapshots = process.snapshots
    chosen = {process.peak, snapshots[-1], *spread([snapshot for snapshot in snapshots if snapshot.label])}
    chosen.update(spread([snapshot for snapshot in snapshots if snapshot.has_tree] or [*snapshots]))
    return [snapshot for snapshot in snapshots if snapshot in chosen]


def _process_list(profile: Profile, style: Style) -> str:
    if len(profile.processes) == 1:
        return ""
    listed = [profile.processes[index] for index in processes_that_matter(profile, _LISTED_PROCESSES)]
    if len(profile.processes) <= _LISTED_PROCESSES:
        listed = sorted(profile.processes, key=lambda process: -process.peak.heap_bytes)
    lines = process_table([(format_bytes(process.peak.heap_bytes), process) for process in listed], profile, style)
    if len(listed) < len(profile.processes):
        lines.append(f"  and {len(profile.processes) - len(listed):,} more")
    hint = style.faint("--process=PID shows another one below, and --process=all their sum.")
    return "\n".join([process_heading(profile, style), *lines, hint, "\n"])


def _header(profile: Profile, process: Process) -> str:
    fields = {"Command": " ".join(process.command)}
    if process not in profile.processes:
        fields["Process"] = "all, summed on a sampled timeline"
    elif len(profile.processes) > 1:
        ids = process_ids(profile)
        facts = [
            f"pid {ids[process]}",
            "" if process.rank is None else f"rank {process.rank}",
            "" if process.parent is None else f"started by {ids[profile.processes[process.parent]]}",
            ending_text(process.ending),
        ]
        fields["Process"] = ", ".join(filter(None, facts))
    fields["Profiler arguments"] = " ".join(profile.options) or "(none)"
    return RULE + "".join(f"{f'{name}:':<20}{printable(text)}\n" for name, text in fields.items()) + RULE


def _overview(process: Process) -> str:
    snapshots = process.snapshots
    text = f"Number of snapshots: {len(snapshots)}\n      Peak snapshot: {snapshots.index(process.peak)}"
    detailed = [str(number) for number, snapshot in enumerate(snapshots) if snapshot.has_tree]
    if len(detailed) < len(snapshots):
        text += f"\n Detailed snapshots: [{', '.join(detailed)}]"
    return f"{text}\n--snapshot=N shows another snapshot's tree, and --all shows each.\n\n"


class _Table:
    def __init__(self, profile: Profile, process: Process, *, is_wide: bool) -> None:
        self._process = process
        self._numbers = {snapshot: number for number, snapshot in enumerate(process.snapshots)}
        self._has_clock = is_wide and process.end.elapsed_ns is not None
        self.heading = table_heading(profile.time_unit, f"{'wall':>12}{'RSS':>12}" if self._has_clock else "")

    def row(self, snapshot: Snapshot) -> str:
        more = ""
        if self._has_clock:
            rss = format_bytes(snapshot.rss_bytes) if snapshot.rss_bytes else "-"
            more = f"{format_duration(snapshot.elapsed_ns or 0):>12}{rss:>12}"
        if snapshot.label:
            more += f"  {printable(snapshot.label)}"
        if snapshot not in self._numbers:  # the sum of every process's end is no instant of the run
            return "end" + table_row(0, snapshot, more)[3:]
        return table_row(self._numbers[snapshot], snapshot, more)

    def title(self, snapshot: Snapshot) -> str:
        """As in "Tree at the peak (snapshot 41, 2.9 s)"."""
        if snapshot not in self._numbers:
            return "Tree of the processes' ends, summed"
        process, facts = self._process, [f"snapshot {self._numbers[snapshot]}"]
        facts += [] if snapshot.elapsed_ns is None else [format_duration(snapshot.elapsed_ns)]
        name = "the peak" if snapshot is process.peak else "the end" if snapshot is process.end else ""
        name = name or (f"'{printable(snapshot.label)}'" if snapshot.label else facts.pop(0))
        return f"Tree at {name}" + (f" ({', '.join(facts)})" if facts else "")
