"""What `heapsnap print` shows below the summary: the processes, then one's header, graph, snapshots and trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from heapsnap.analysis.outline import Outliner, Wording
from heapsnap.analysis.processes import processes_that_matter
from heapsnap.analysis.ranking import nearest_tree
from heapsnap.formats.massif import HEAP_ROOT, PAGES_ROOT
from heapsnap.model import Frame, Process, Profile, Snapshot
from heapsnap.model.selection import process_ids, select_snapshot
from heapsnap.reports.graph import DETAILED, PEAK, PLAIN, Bar, graph
from heapsnap.reports.processes import ending_text, process_heading, process_table
from heapsnap.reports.rows import short_function, short_paths
from heapsnap.reports.snapshot_table import RULE, table_heading, table_row
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes, format_duration, printable
from heapsnap_ext.formats.outline_text import draw_tree

_LISTED_PROCESSES = 15
_NAME_COLUMNS = 60  # a terminal that is wider than usual allows more
_WIDE_TABLE_COLUMNS = 104


def chosen_trees(process: Process, names: Sequence[str], show_all: bool) -> list[Snapshot]:
    """The snapshots that were named, or all that have a tree, or else the peak."""
    if show_all:
        return [snapshot for snapshot in process.snapshots if snapshot.has_tree]
    if names:
        return list(dict.fromkeys(select_snapshot(process, name) for name in names))
    peak = nearest_tree(process, process.peak)
    return [peak] if peak.has_tree else []


def write_details(
    profile: Profile,
    process: Process,
    trees: Sequence[Snapshot],
    output: BinaryIO,
    *,
    style: Style,
    threshold: float,
    columns: int,
    rows: int,
) -> None:
    table = _Table(profile, process, is_wide=style.width >= _WIDE_TABLE_COLUMNS or not output.isatty())
    marks = dict.fromkeys(trees, DETAILED) | {process.peak: PEAK}
    bars = [Bar(s.time, s.total_bytes, marks.get(s, DETAILED if s.label else PLAIN)) for s in process.snapshots]
    parts = [
        _process_list(profile, style),
        _header(profile, process),
        f"\n{graph(bars, profile.time_unit, columns, rows)}\n",
        _overview(process),
        table.heading,
        *map(table.row, process.snapshots),
    ]
    output.write("".join(parts).encode())
    outliner = Outliner(profile.stacks, _wording(profile, style, threshold), threshold, tidy=True)
    for snapshot in trees:
        output.write(f"\n{table.heading}{table.row(snapshot)}".encode())
        draw_tree(output.write, outliner.outline(snapshot), snapshot.total_bytes, 0)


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


def _wording(profile: Profile, style: Style, threshold: float) -> Wording:
    paths = short_paths({frame.file for frame in profile.stacks.frames}, profile.directory)

    def frame_text(frame: Frame) -> str:
        if style.full_names:
            return printable(str(frame))
        name = short_function(frame.name, max(_NAME_COLUMNS, style.width - 40))
        if frame.file:
            return f"{name} ({printable(paths[frame.file])}:{frame.line})"
        return f"{name} (in {printable(frame.module.rpartition('/')[2])})" if frame.function and frame.module else name

    def small_places(count: int) -> str:
        return f"in {'1 place,' if count == 1 else f'{count:,} places, all'} below the threshold ({threshold:g}%)"

    return Wording(PAGES_ROOT if profile.pages_as_heap else HEAP_ROOT, frame_text, small_places)
