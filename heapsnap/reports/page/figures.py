"""What the flame graph can show besides a snapshot: each measure, holders, types, and changes since a baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from heapsnap.analysis.amounts import Amounts, amounts_of, has_measure
from heapsnap.analysis.blame import Blame, Site
from heapsnap.analysis.diff import common_names, is_one_run, lasting_name
from heapsnap.model import Frame, FrameKind, Process, Profile
from heapsnap.model.measures import HELD, HELD_AT_PEAK, MEASURES
from heapsnap.reports.page.tree import Layer, PageTree

_STEPS: dict[str, Callable[[dict[str, str]], list[str]]] = {
    "holder": lambda labels: labels.get("holder", "(not scanned)").split(" → "),
    "type": lambda labels: [labels.get("type", "(no type)")],
}


class Baseline(NamedTuple):
    name: str
    profile: Profile
    process: Process  # what the process that the page opens on is compared with


def own_figures(tree: PageTree, layer: Layer, profile: Profile, process: Process) -> Iterator[dict[str, object]]:
    for name, measure in MEASURES.items():
        if measure.key and process.measures.get(measure.key):
            yield _figure(tree, layer, amounts_of(profile, process, name), name, measure.noun, measure.title)
    labels = {name for label_set in profile.stacks.label_sets for name, _ in label_set}
    for when, key in ("end", HELD), ("peak", HELD_AT_PEAK):
        for label in [label for label in _STEPS if label in labels] if key in process.measures else ():
            amounts, noun = amounts_of(profile, process, when, scanned=True), f"{label}s at the {when}"
            by_label = tree.label_layer(layer.blame, amounts.usage, _STEPS[label])
            figure = _figure(tree, by_label, amounts, f"{label}-{when}", noun, f"Live at the {when}, by {label}")
            yield figure | {"outermost": f"{label.capitalize()}s"}


class Changes:
    """Two builds are matched by function, as in `diff`, since their lines and folders may differ."""

    def __init__(self, tree: PageTree, profile: Profile, layer: Layer, baseline: Baseline) -> None:
        self._tree, self._profile, self._baseline = tree, profile, baseline
        old, blame = baseline.profile, layer.blame
        old_blame = Blame(old.stacks, focus=blame.focus, hide=blame.hide, must_match=False)
        if is_one_run(old, profile):
            self._new, self._old, self.first_id = layer, tree.stack_layer(old_blame), "change-end"
        else:
            rename = _by_function(old, profile)
            self._new, self._old = tree.stack_layer(blame, rename), tree.stack_layer(old_blame, rename)
            self.first_id = "change-peak"

    def figures(self, process: Process, old_process: Process) -> Iterator[dict[str, object]]:
        for name, measure in MEASURES.items():
            if has_measure(process, measure) and has_measure(old_process, measure):
                new, old = (
                    amounts_of(self._profile, process, name),
                    amounts_of(self._baseline.profile, old_process, name),
                )
                noun = f"change in {measure.noun}"
                title = f"{noun.capitalize()} since {self._baseline.name}"
                before = self._tree.add(old.usage, self._old, old.total, is_count=measure.is_count)
                if old.usage or new.usage:
                    yield _figure(self._tree, self._new, new, f"change-{name}", noun, title) | {"before": before}


def _figure(tree: PageTree, layer: Layer, amounts: Amounts, its_id: str, noun: str, title: str) -> dict[str, object]:
    measure = amounts.measure
    return {
        "id": its_id,
        "name": noun[0].upper() + noun[1:],
        "title": title,
        "isCount": measure.is_count,
        "counted": measure.counted,
        "sizeHeading": measure.bytes_heading,
        "countHeading": measure.count_heading,
        "whole": amounts.total,
        "usage": tree.add(amounts.usage, layer, amounts.total, is_count=measure.is_count),
    }


def _by_function(old: Profile, new: Profile) -> Callable[[Frame], Frame]:
    """Gives both profiles' frames of one function the same stand-in, with the path that it is first seen under."""
    files = common_names([{frame.file for frame in each.stacks.frames} for each in (old, new)], is_same_run=False)
    stand_ins: dict[object, Frame] = {}

    def rename(frame: Frame) -> Frame:
        if frame.kind > FrameKind.PYTHON or not (frame.file or frame.module):
            return frame
        module = "" if frame.file else frame.module
        function = lasting_name(Site(frame.name, frame.file, 0, module))
        kind = FrameKind.PYTHON if frame.kind is FrameKind.PYTHON else FrameKind.NATIVE
        key = function, files[frame.file], module.rpartition("/")[2]
        return stand_ins.setdefault(key, Frame(function, frame.file, 0, frame.module, 0, kind))

    return rename
