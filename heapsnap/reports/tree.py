"""Draws the allocation trees of `heapsnap print`."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.blame_tree import BlameTree, Nodes
from heapsnap.analysis.outline import Outline, RunningUsage, threshold_bytes
from heapsnap.formats.massif import HEAP_ROOT, PAGES_ROOT
from heapsnap.model import Profile, Snapshot
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap.reports.rows import short_function, short_paths
from heapsnap.reports.style import Style
from heapsnap.text import printable
from heapsnap_ext.formats.outline_text import draw_tree

_NAME_COLUMNS = 60  # a terminal that is wider than usual allows more
_ROWS = 50  # a tree gets as many levels as fit in these
_FEWEST_LEVELS = 2


class TreeOptions(NamedTuple):
    threshold: float = 1.0  # a percentage
    is_full: bool = False  # every frame, and shares of the total with overhead, as in ms_print
    is_top_down: bool = False
    levels: int | None = None


class TreeWriter:
    def __init__(self, profile: Profile, blame: Blame, options: TreeOptions, style: Style) -> None:
        self._options, self._style = options, style
        self._tree = BlameTree(blame, is_full=options.is_full)
        self._paths = short_paths({frame.file for frame in profile.stacks.frames}, profile.directory)
        self._usages = RunningUsage()
        self._root_key = 2 * len(profile.stacks.frames)
        root = PAGES_ROOT if profile.pages_as_heap else HEAP_ROOT
        if options.is_top_down or not options.is_full:
            root = "by the outermost frame; below each, what it calls"
            root = root if options.is_top_down else "by the frame that takes the blame; below each, its callers"
        self._labels = {self._root_key: f" {root}".encode()}

    def write(self, snapshot: Snapshot, output: BinaryIO) -> None:
        options = self._options
        total_bytes = snapshot.total_bytes if options.is_full else snapshot.heap_bytes
        direction = self._tree.top_down if options.is_top_down else self._tree.bottom_up
        min_bytes = threshold_bytes(total_bytes, options.threshold)
        all_nodes_to = direction(self._usages.at(snapshot), min_bytes)

        def outline_to(levels: int) -> Nodes:
            return all_nodes_to(levels) if options.is_full else _without_crumbs(all_nodes_to(levels), min_bytes)

        levels = options.levels or (MAX_DEPTH if options.is_full else _levels_that_fit(outline_to))
        nodes = outline_to(levels)
        nodes.keys[0] = self._root_key
        for key in set(nodes.keys).difference(self._labels):
            self._labels[key] = f" {self._label(key)}".encode()
        if options.is_full:
            draw_tree(output.write, Outline(*nodes, self._labels), total_bytes, 0)
            return
        drawing = bytearray()
        draw_tree(drawing.extend, Outline(*nodes, self._labels), total_bytes, 0)
        output.write(b"".join(line for line in drawing.splitlines(keepends=True) if line.strip(b"| \n")))
        if not options.levels and levels < MAX_DEPTH:
            output.write(f"{self._style.faint(f'Cut after {levels} levels; --levels=N shows more.')}\n".encode())

    def _label(self, key: int) -> str:
        if key < 0:
            places = "1 place," if key == -1 else f"{-key:,} places, all"
            return f"in {places} below the threshold ({self._options.threshold:g}%)"
        frame, is_folded = self._tree.frame(key)
        is_whole = self._style.full_names
        name = short_function(frame.name, max(_NAME_COLUMNS, self._style.width - 40))
        name = printable(frame.name) if is_whole else name
        file = printable(frame.file if is_whole else self._paths[frame.file])
        module = printable(frame.module if is_whole else frame.module.rpartition("/")[2])
        if is_folded:
            place = f"{name} ({file or module})" if frame.function and (file or module) else module or name
            return self._style.faint(f"[inside {place}]")
        if is_whole:
            return printable(str(frame))
        if file:
            return f"{name} ({file}:{frame.line})"
        return f"{name} (in {module})" if frame.function and module else name


def _without_crumbs(nodes: Nodes, min_bytes: int) -> Nodes:
    """Leaves out the sums of small siblings that are small even together."""
    kept = Nodes(array("I"), array("q"), array("q"))
    parents: list[int] = []  # the parent in `kept` of each node that is still to come, the next one last
    for child_count, size_bytes, key in zip(*nodes, strict=True):
        parent = parents.pop() if parents else None
        if parent is not None and key < 0 and size_bytes < min_bytes:
            kept.child_counts[parent] -= 1
            continue
        parents += [len(kept.keys)] * child_count
        for column, value in zip(kept, (child_count, size_bytes, key), strict=True):
            column.append(value)
    return kept


def _levels_that_fit(outline_to: Callable[[int], Nodes]) -> int:
    levels, rows = _FEWEST_LEVELS, len(outline_to(_FEWEST_LEVELS).keys)
    while (deeper_rows := len(outline_to(levels + 1).keys)) > rows:
        if deeper_rows > _ROWS:
            return levels
        levels, rows = levels + 1, deeper_rows
    return MAX_DEPTH
