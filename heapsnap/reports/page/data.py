"""What the page's script reads: the call tree and every snapshot's changes, pruned only if they would not fit.

It is one zlib stream: a line of JSON, then columns of `difference_varints`. First come the tree's parents, frames and
sites, then the nodes and threads of its pairs, and then the rows, sizes and counts of each usage.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.code_kinds import CodeKind, code_kind_of
from heapsnap.analysis.labels import pool_of
from heapsnap.analysis.names import bare_function
from heapsnap.analysis.processes import processes_that_matter, was_killed
from heapsnap.model import Frame, Process, Profile, Usage
from heapsnap.model.selection import nearest_tree, process_ids
from heapsnap.reports.bands import TIME_NAMES, bands_caveat, heap_bands, needs_own_scale, resident_line, times_by_unit
from heapsnap.reports.page.figures import Baseline, Changes, own_figures
from heapsnap.reports.page.tree import PRUNED, Layer, PageTree, Pruned
from heapsnap.reports.processes import command_text, ending_text, process_count
from heapsnap.reports.rows import short_function, short_paths
from heapsnap.reports.style import Style
from heapsnap.reports.summary import summary
from heapsnap.text import fit, format_bytes, plural, printable
from heapsnap_ext.formats.encoding import difference_varints

MAX_PROCESSES = 32
MAX_NUMBERS = 6_000_000  # in all columns; what a browser decodes in a few tenths of a second
MAX_FRAMES = 100_000
MAX_PACKED_BYTES = 3_400_000  # base64 adds a third


def page_data(
    profile: Profile, first: Process, focus: Sequence[str], hide: Sequence[str], baseline: Baseline | None
) -> bytes:
    tree = PageTree()
    layer = tree.stack_layer(Blame(profile.stacks, focus=focus, hide=hide))
    changes = baseline and Changes(tree, profile, layer, baseline)
    old_processes = {profile.combined: baseline.profile.combined, first: baseline.process} if baseline else {}
    processes, ids = _shown_processes(profile, first), process_ids(profile)
    views = []
    for process in processes:
        figures = [*own_figures(tree, layer, profile, process)]
        if changes and process in old_processes:
            figures += changes.figures(process, old_processes[process])
        views.append(_view(tree, layer, profile, process, ids.get(process)) | {"figures": figures})
    head = {
        "views": views,
        "first": processes.index(first),
        "firstFigure": changes.first_id if changes else "live",
        "unlisted": len(set(profile.processes).difference(processes)),
        "timeNames": TIME_NAMES,
        "focus": printable(" or ".join(focus)),
        "threads": [
            {"id": thread, "name": printable(name), "pool": printable(pool_of(name))}
            for name, thread in tree.threads.items()
        ],
    }
    for pruned in tree.prunings(MAX_FRAMES, MAX_NUMBERS // 3):
        columns = [pruned.parents, pruned.frame_ids, pruned.site_ids, pruned.pair_nodes, pruned.pair_threads]
        columns += [column for usage in pruned.usages for column in (usage.stacks, usage.sizes, usage.counts)]
        if sum(map(len, columns)) <= MAX_NUMBERS or pruned.threshold == 1:
            document = json.dumps(head | _describe(pruned, tree, profile)).encode()
            packed = zlib.compress(b"".join([document, b"\n", *map(difference_varints, columns)]), 3)
            if len(packed) <= MAX_PACKED_BYTES:
                break
    return packed


def _shown_processes(profile: Profile, first: Process) -> list[Process]:
    """The whole run, then the processes that matter most, by peak."""
    wanted = [first, *(profile.processes[index] for index in processes_that_matter(profile, MAX_PROCESSES))]
    wanted += sorted(profile.processes, key=lambda process: -process.peak.heap_bytes)
    chosen = [process for process in dict.fromkeys(wanted) if process is not profile.combined][:MAX_PROCESSES]
    return [profile.combined, *sorted(chosen, key=lambda process: -process.peak.heap_bytes)]


def _view(tree: PageTree, layer: Layer, profile: Profile, process: Process, its_id: str | None) -> dict[str, object]:
    snapshots, blame = process.snapshots, layer.blame
    times = times_by_unit(profile, process)
    return {
        "id": its_id or "all",
        "name": _view_name(profile, process, its_id),
        "summary": summary(profile, process, style=Style(width=120), max_lines=30, blame=blame),
        "times": times,
        "bands": [band._asdict() for band in heap_bands(profile, process, blame)],
        "caveats": bands_caveat(process),
        "resident": _resident(profile, process, times),
        "peak": snapshots.index(process.peak),
        "start": snapshots.index(nearest_tree(process, process.peak)),
        "snapshots": [
            {
                "heap": snapshot.heap_bytes,
                "label": fit(printable(snapshot.label), 60),
                "hasTree": snapshot.has_tree,
                "hasBase": snapshot.base is not None,
                "usage": tree.add(snapshot.changes or Usage(), layer, process.peak.heap_bytes),
            }
            for snapshot in snapshots
        ],
    }


def _resident(profile: Profile, process: Process, times: dict[str, list[float]]) -> dict[str, object]:
    """The timeline's dashed line, with its points on each axis."""
    points = {}
    for unit, axis in times.items():
        name, points[unit] = resident_line(profile, process, axis)
    highest_bytes = max((size_bytes for _, size_bytes in points[unit]), default=0)
    return {"name": name, "points": points, "hasOwnScale": needs_own_scale(highest_bytes, process)}


def _view_name(profile: Profile, process: Process, its_id: str | None) -> str:
    peak = f"peak {format_bytes(process.peak.heap_bytes)}"
    if its_id is None:
        killed = sum(map(was_killed, profile.processes))
        return f"All {plural(process_count(profile), 'process')}  ({peak}{f', {killed} killed' if killed else ''})"
    rank = "" if process.rank is None else f"rank {process.rank}, "
    ending = f"{ending_text(process.ending)}: " if was_killed(process) else ""
    return f"{its_id}  {ending}{command_text(process, 60)}  ({rank}{peak})"


def _describe(pruned: Pruned, tree: PageTree, profile: Profile) -> dict[str, object]:
    shown = (*pruned.frames.values(), *pruned.sites.values())
    paths = short_paths({frame.file or frame.module for frame in shown}, profile.directory)
    return {
        "threshold": pruned.threshold,
        "frames": {number: _place(frame, paths, tree, profile) for number, frame in pruned.frames.items()},
        "sites": {number: _place(frame, paths, tree, profile) for number, frame in pruned.sites.items()},
        "nodeCount": len(pruned.parents),
        "pairCount": len(pruned.pair_nodes),
        "rowCounts": [*map(len, pruned.usages)],
    }


def _place(frame: Frame, paths: dict[str, str], tree: PageTree, profile: Profile) -> list[str]:
    """Its name and location in short and in full, its name without arguments, its source line, and whose it is.

    A full or bare name is empty where it is the same as the short one.
    """
    name, line = short_function(frame.name, 60), f":{frame.line}" if frame.file and frame.line else ""
    full_name, bare_name = printable(frame.name), printable(bare_function(frame.name))
    return [
        name,
        printable(paths.get(frame.file or frame.module, "") + line),
        "" if full_name == name else full_name,
        printable((frame.file or frame.module) + line),
        "" if bare_name in (name, full_name) else bare_name,
        printable(profile.sources.get((frame.file, frame.line), "").strip()),
        "pruned" if frame is PRUNED else "holder" if frame in tree.steps else _owner(code_kind_of(frame)),
    ]


def _owner(kind: CodeKind) -> str:
    if kind >= CodeKind.GENERATED and kind is not CodeKind.IMPORT:
        return "user"
    return "library" if kind >= CodeKind.UNNAMED else "runtime"
