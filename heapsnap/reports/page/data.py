"""What the page's script reads: the call tree and every snapshot's changes, pruned only if they would not fit.

It is one zlib stream: a line of JSON, then columns of `difference_varints`. First come the tree's parents, frames and
sites; then, for each view, the stacks, sizes and counts of all that was allocated and of each snapshot's changes.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence

from heapsnap.analysis.blame import Blame, Site
from heapsnap.analysis.code_kinds import CodeKind, code_kind_of
from heapsnap.analysis.processes import processes_that_matter
from heapsnap.model import Frame, FrameKind, Process, Profile, Usage
from heapsnap.model.selection import nearest_tree, process_ids
from heapsnap.reports.bands import TIME_NAMES, bands_caveat, heap_bands, rss_needs_own_scale, times_by_unit
from heapsnap.reports.processes import command_text, process_count
from heapsnap.reports.rows import short_function, short_paths
from heapsnap.reports.style import Style
from heapsnap.reports.summary import summary
from heapsnap.text import fit, format_bytes, plural, printable
from heapsnap_ext.analysis.attribution import distinct
from heapsnap_ext.analysis.pruning import Pruner
from heapsnap_ext.formats.encoding import difference_varints

MAX_PROCESSES = 32
MAX_NUMBERS = 6_000_000  # in all columns; what a browser decodes in a few tenths of a second
MAX_FRAMES = 20_000
MAX_PACKED_BYTES = 3_400_000  # base64 adds a third
_THRESHOLDS = (0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, float("inf"))  # shares of a process's peak
_PRUNED = Frame("[pruned]", kind=FrameKind.MARKER)
_MAX_NAME = 1000


def page_data(profile: Profile, first: Process, focus: Sequence[str], hide: Sequence[str]) -> bytes:
    blame = Blame(profile.stacks, focus=focus, hide=hide)
    processes = _shown_processes(profile, first)
    names = process_ids(profile)
    head = {
        "views": [_view(profile, process, names.get(process), blame) for process in processes],
        "first": processes.index(first),
        "unlisted": len(set(profile.processes).difference(processes)),
        "timeNames": TIME_NAMES,
    }
    stacks = profile.stacks
    pruner = Pruner(stacks.parents, stacks.frame_ids, stacks.first_on_line(), blame.groups, blame.group_limit)
    usages = []
    for process in processes:
        for usage, whole_bytes in _usages(process):
            usages.append(_in_focus(usage, blame))
            pruner.weigh(usages[-1], 1 / max(whole_bytes, 1))
    for threshold in _THRESHOLDS:
        parents, frame_ids, groups, moved = pruner.prune(threshold)
        used_frames = distinct(frame_ids[1:], len(stacks.frames) + 1 + blame.group_limit)
        if len(used_frames) > MAX_FRAMES or 3 * len(parents) > MAX_NUMBERS:
            continue
        parts = [usage.regroup(moved) for usage in usages]
        columns = [parents, frame_ids, groups, *(c for part in parts for c in (part.stacks, part.sizes, part.counts))]
        if sum(map(len, columns)) > MAX_NUMBERS:
            continue
        frames = {frame_id: _frame_with_id(frame_id, blame) for frame_id in used_frames}
        sites = {group: _as_frame(blame.site(group)) for group in distinct(groups, blame.group_limit) if group}
        paths = short_paths(
            [place.file or place.module for place in (*frames.values(), *sites.values())], profile.directory
        )
        document = head | {
            "threshold": min(threshold, 1),
            "frames": {frame_id: _place(frame, paths, profile) for frame_id, frame in frames.items()},
            "sites": {0: _place(_PRUNED, {"": ""}, profile)}
            | {group: _place(site, paths, profile) for group, site in sites.items()},
            "lengths": [len(parents), *map(len, parts)],
        }
        packed = zlib.compress(b"".join([json.dumps(document).encode(), b"\n", *map(difference_varints, columns)]), 3)
        if len(packed) <= MAX_PACKED_BYTES:
            break
    return packed


def _shown_processes(profile: Profile, first: Process) -> list[Process]:
    """The whole run, then the processes that matter most, by peak."""
    wanted = [first, *(profile.processes[index] for index in processes_that_matter(profile, MAX_PROCESSES))]
    wanted += sorted(profile.processes, key=lambda process: -process.peak.heap_bytes)
    chosen = [process for process in dict.fromkeys(wanted) if process is not profile.combined][:MAX_PROCESSES]
    return [profile.combined, *sorted(chosen, key=lambda process: -process.peak.heap_bytes)]


def _usages(process: Process) -> Iterator[tuple[Usage, int]]:
    """Each with the whole that it is a share of."""
    yield process.allocated, process.allocated.total_bytes
    for snapshot in process.snapshots:
        yield snapshot.changes or Usage(), process.peak.heap_bytes


def _in_focus(usage: Usage, blame: Blame) -> Usage:
    return Usage.from_rows(row for row in usage if blame.groups[row[0]]) if blame.focus else usage


def _view(profile: Profile, process: Process, its_id: str | None, blame: Blame) -> dict[str, object]:
    snapshots = process.snapshots
    name = (
        f"All {plural(process_count(profile), 'process')}"
        if its_id is None
        else f"{its_id}  {command_text(process, 60)}"
    )
    rank = "" if process.rank is None or its_id is None else f"rank {process.rank}, "
    return {
        "name": f"{name}  ({rank}peak {format_bytes(process.peak.heap_bytes)})",
        "summary": summary(profile, process, style=Style(width=120), max_lines=30, blame=blame),
        "times": times_by_unit(profile, process),
        "bands": [band._asdict() for band in heap_bands(profile, process, blame)],
        "caveats": bands_caveat(process),
        "rssHasOwnScale": bool(blame.focus) or rss_needs_own_scale(process),
        "peak": snapshots.index(process.peak),
        "start": snapshots.index(nearest_tree(process, process.peak)),
        "snapshots": [
            {
                "heap": snapshot.heap_bytes,
                "rss": snapshot.rss_bytes,
                "label": fit(printable(snapshot.label), 60),
                "hasTree": snapshot.has_tree,
                "hasBase": snapshot.base is not None,
            }
            for snapshot in snapshots
        ],
    }


def _frame_with_id(frame_id: int, blame: Blame) -> Frame:
    frames = blame.stacks.frames
    if frame_id < len(frames):
        return frames[frame_id]
    return _PRUNED if frame_id == len(frames) else _as_frame(blame.site(frame_id - len(frames) - 1))


def _as_frame(site: Site) -> Frame:
    return Frame(*site[:4], kind=FrameKind.PYTHON if site.file.endswith(".py") else FrameKind.NATIVE)


def _place(frame: Frame, paths: dict[str, str], profile: Profile) -> list[str]:
    """Short name, short location, full name, full location, source line, and whose code it is."""
    origin = code_kind_of(frame)
    owner = "user" if origin >= CodeKind.GENERATED else "library" if origin >= CodeKind.UNNAMED else "runtime"
    short_location = paths.get(frame.file or frame.module, "") + (f":{frame.line}" if frame.file and frame.line else "")
    texts = (frame.name, frame.location, profile.sources.get((frame.file, frame.line), "").strip())
    return [
        short_function(frame.name, 60),
        printable(short_location),
        *(fit(printable(text), _MAX_NAME) for text in texts),
        "pruned" if frame is _PRUNED else "library" if origin is CodeKind.IMPORT else owner,
    ]
