"""Puts all that a page can show into one call tree, and prunes it as far as it must."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from heapsnap.analysis.blame import IMPORTS, Blame, Site
from heapsnap.analysis.labels import pool_of
from heapsnap.model import Frame, FrameKind, StackTable, StackTableBuilder, Usage
from heapsnap_ext.analysis.attribution import distinct, translate
from heapsnap_ext.analysis.pruning import Pruner, scatter

MAX_THREADS = 200  # with more, the page tells only pools apart
PRUNED = Frame("[pruned]", kind=FrameKind.MARKER)
_THRESHOLDS = (0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, float("inf"))  # shares of a figure's total


class Layer(NamedTuple):
    """One way to place a profile's stacks in the page's tree: as they are, by function, or under their holders."""

    blame: Blame
    nodes: array[int]  # by stack
    threads: dict[int, int]  # by stack, where it is not the first thread


class Pruned(NamedTuple):
    """A usage's row is a node or, past the last of those, a pair of a node and a thread."""

    threshold: float
    parents: array[int]
    frame_ids: array[int]
    site_ids: array[int]
    pair_nodes: array[int]
    pair_threads: array[int]
    usages: list[Usage]
    frames: dict[int, Frame]
    sites: dict[int, Frame]


class PageTree:
    def __init__(self) -> None:
        self.threads: dict[str, int] = {}
        self.steps: set[Frame] = set()  # the frames that stand for holders and types
        self._builder = StackTableBuilder()
        self._sites = {Site(): 0}
        self._site_ids = array("I", [0])  # by node
        self._layers: list[Layer] = []
        self._usages: list[tuple[Usage, Layer]] = []
        self._indices: dict[tuple[int, int], int] = {}
        self._weights: list[tuple[Usage, int]] = []

    def stack_layer(self, blame: Blame, rename: Callable[[Frame], Frame] | None = None) -> Layer:
        nodes = self._builder.add_table(blame.stacks, rename and ([rename(frame)] for frame in blame.stacks.frames))
        sites = map(blame.site, range(1, blame.group_limit))
        site_ids = [self._site_id(Site(*rename(frame_of(site))[:4]) if rename else site) for site in sites]
        return self._layer(blame, nodes, translate(blame.groups, array("I", [0, *site_ids])))

    def label_layer(self, blame: Blame, usage: Usage, steps_of: Callable[[dict[str, str]], Sequence[str]]) -> Layer:
        """Each of the usage's stacks becomes the steps that its labels give, and then the line that takes its blame."""
        stacks = blame.stacks
        nodes, site_ids = (array("I", bytes(4 * len(stacks))) for _ in range(2))
        known: dict[tuple[int, int], tuple[int, int]] = {}
        for stack in filter(blame.groups.__getitem__, usage.stacks):
            if (key := (stacks.twins.get(stack, 0), blame.groups[stack])) not in known:
                steps = [Frame(step, kind=FrameKind.MARKER) for step in steps_of(stacks.labels_of(stack))]
                self.steps.update(steps)
                site = blame.site(blame.groups[stack])
                known[key] = self._builder.add([*steps, frame_of(site)]), self._site_id(site)
            nodes[stack], site_ids[stack] = known[key]
        return self._layer(blame, nodes, site_ids)

    def add(self, usage: Usage, layer: Layer, whole: int, *, is_count: bool = False) -> int:
        """Returns its index among the usages. Its branches are pruned by their share of `whole`."""
        if layer.blame.focus:
            usage = Usage.from_rows(row for row in usage if layer.blame.groups[row[0]])
        weights = Usage(usage.stacks, usage.counts, usage.counts) if is_count else usage
        self._weights.append((weights.regroup(layer.nodes), max(whole, 1)))
        index = self._indices.setdefault((id(usage), id(layer)), len(self._usages))  # two measures may rank one usage
        if index == len(self._usages):
            self._usages.append((usage, layer))
        return index

    def prunings(self, most_frames: int, most_nodes: int) -> Iterator[Pruned]:
        """Ever smaller ones, from the first that is within these limits."""
        table, sites = self._builder.table, [PRUNED, *map(frame_of, [*self._sites][1:])]
        pruner = Pruner(table.parents, table.frame_ids, table.first_on_line(), self._site_ids, len(sites))
        for usage, whole in self._weights:
            pruner.weigh(usage, 1 / whole)
        frames = [*table.frames, PRUNED, *sites]
        for threshold in _THRESHOLDS:
            parents, frame_ids, site_ids, moved = pruner.prune(threshold)
            used = distinct(frame_ids[1:], len(frames))
            if len(used) > most_frames or len(parents) > most_nodes:
                continue
            pairs: dict[tuple[int, int], int] = {}
            rows = {id(layer): _rows(layer, moved, pairs, len(parents)) for layer in self._layers}
            yield Pruned(
                threshold=min(threshold, 1),
                parents=parents,
                frame_ids=frame_ids,
                site_ids=site_ids,
                pair_nodes=array("I", [node for node, _ in pairs]),
                pair_threads=array("I", [thread for _, thread in pairs]),
                usages=[usage.regroup(rows[id(layer)]) for usage, layer in self._usages],
                frames={frame_id: frames[frame_id] for frame_id in used},
                sites={site_id: sites[site_id] for site_id in distinct(site_ids, len(sites))},
            )

    def _site_id(self, site: Site) -> int:
        return self._sites.setdefault(site, len(self._sites))

    def _layer(self, blame: Blame, nodes: array[int], site_ids: array[int]) -> Layer:
        self._site_ids.frombytes(bytes(4 * (len(self._builder.table) - len(self._site_ids))))
        scatter(site_ids, nodes, self._site_ids)
        self._layers.append(Layer(blame, nodes, self._threads_of(blame.stacks)))
        return self._layers[-1]

    def _threads_of(self, stacks: StackTable) -> dict[int, int]:
        names = [dict(labels).get("thread", "") for labels in stacks.label_sets]
        names = [*map(pool_of, names)] if len(set(names)) > MAX_THREADS else names
        self.threads.setdefault(names[0], 0)  # a baseline's main thread may have another name
        ids = [self.threads.setdefault(name, len(self.threads)) for name in names]
        return {stack: ids[label_set_id] for stack, label_set_id in stacks.twins.items() if ids[label_set_id]}


def _rows(layer: Layer, moved: array[int], pairs: dict[tuple[int, int], int], node_count: int) -> array[int]:
    rows = translate(layer.nodes, moved)
    for stack, thread in layer.threads.items():
        rows[stack] = node_count + pairs.setdefault((rows[stack], thread), len(pairs))
    return rows


def frame_of(site: Site) -> Frame:
    if not site.file and not site.module:
        return Frame(site.function, kind=FrameKind.IMPORT if site == IMPORTS else FrameKind.MARKER)
    return Frame(*site[:4], kind=FrameKind.PYTHON if site.file.endswith(".py") else FrameKind.NATIVE)
