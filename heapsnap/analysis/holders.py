"""Says who keeps the blocks of some stacks, from a scan's labelled amounts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from heapsnap.model import Process, StackTable, Usage
from heapsnap.model.measures import HELD, HELD_AT_PEAK


class Holder(NamedTuple):
    path: str
    size_bytes: int


def holders_of(stacks: StackTable, held: Usage, is_wanted: Callable[[int], bool]) -> list[Holder]:
    """The holders of the wanted stacks, largest first."""
    by_label_set: Counter[int] = Counter()
    for stack, size_bytes, _ in held:
        if is_wanted(stack):
            by_label_set[stacks.twins.get(stack, 0)] += size_bytes
    by_path: Counter[str] = Counter()
    for label_set_id, size_bytes in by_label_set.items():
        if path := dict(stacks.label_sets[label_set_id]).get("holder"):
            by_path[path] += size_bytes
    return [Holder(*pair) for pair in by_path.most_common()]


def held_by(processes: Iterable[Process], *, near_peak: bool = False) -> Usage | None:
    """What their scans found at the end, or nearest to their peaks; None if none was scanned then."""
    key = HELD_AT_PEAK if near_peak else HELD
    found = [process.measures[key] for process in processes if key in process.measures]
    return Usage.sum(found) if found else None
