"""Finds the process or snapshot that a user names."""

from collections import Counter

from heapsnap.errors import HeapsnapError
from heapsnap.model.process import Process
from heapsnap.model.profile import Profile
from heapsnap.model.snapshot import Snapshot
from heapsnap.text import format_bytes


def process_ids(profile: Profile) -> dict[Process, str]:
    """What `select_process` knows each by: its pid, or PID.2, PID.3 and so on for smaller ones that share it."""
    seen, ids = Counter[int](), {}
    for process in sorted(profile.processes, key=lambda process: -process.peak.total_bytes):
        seen[process.pid] += 1
        ids[process] = f"{process.pid}.{seen[process.pid]}" if seen[process.pid] > 1 else str(process.pid)
    return ids


def select_process(profile: Profile, name: str | None) -> Process:
    """By id, pid, `rank:N` or program name, the largest if several match. None and `all` give the whole run."""
    if name is None or name.lower() == "all":
        return profile.combined
    matching = [process for process, its_id in process_ids(profile).items() if name in (its_id, *_names(process))]
    if not matching:
        raise HeapsnapError(f"The profile has no process {name!r}; `heapsnap print` lists the processes.")
    return max(matching, key=lambda process: process.peak.total_bytes)


def _names(process: Process) -> list[str]:
    names = [str(process.pid)]
    if process.rank is not None:
        names.append(f"rank:{process.rank}")
    if process.command:
        names += [process.command[0], process.command[0].rpartition("/")[2]]
    return names


def select_snapshot(process: Process, name: str) -> Snapshot:
    """By `peak`, `end`, number or label, the latest if several have the label. It has a tree, or nothing is live."""
    return with_tree(process, _find_snapshot(process, name))


def stand_in_note(process: Process, name: str) -> list[str]:
    """A sentence, if `select_snapshot` gives another snapshot than the one that was named."""
    wanted, found = _find_snapshot(process, name), select_snapshot(process, name)
    if found is wanted:
        return []
    what = f"the {name.lower()}" if name.lower() in ("peak", "end") else f"snapshot {name}"
    return [
        f"Massif kept no tree for {what} ({format_bytes(wanted.heap_bytes)}), "
        f"so snapshot {process.snapshots.index(found)} ({format_bytes(found.heap_bytes)}) stands in for it."
    ]


def with_tree(process: Process, snapshot: Snapshot) -> Snapshot:
    """As `nearest_tree`, but raises if no tree can stand in."""
    found = nearest_tree(process, snapshot)
    if found.heap_bytes and not found.has_tree:
        raise HeapsnapError("Massif kept no tree in this file; record it with --detailed-freq=1 or `heapsnap run`.")
    return found


def nearest_tree(process: Process, snapshot: Snapshot) -> Snapshot:
    """Massif keeps few trees. The largest stands in for the peak's, and the nearest in order for any other."""
    if snapshot.has_tree or not snapshot.heap_bytes:
        return snapshot
    trees = {number: other for number, other in enumerate(process.snapshots) if other.has_tree and other.heap_bytes}
    if not trees:
        return snapshot
    if snapshot is process.peak:
        return max(trees.values(), key=lambda other: other.total_bytes)
    # By number, since Massif's times may step back. The combined end is not among the snapshots.
    place = process.snapshots.index(snapshot) if snapshot in process.snapshots else len(process.snapshots)
    return trees[min(trees, key=lambda number: abs(number - place))]


def _find_snapshot(process: Process, name: str) -> Snapshot:
    named = {snapshot.label: snapshot for snapshot in process.snapshots if snapshot.label}
    fixed = {str(number): snapshot for number, snapshot in enumerate(process.snapshots)}
    fixed |= {"peak": process.peak, "end": process.end}
    snapshot = fixed.get(name) or named.get(name) or fixed.get(name.lower())
    if snapshot is None:
        labels = "".join(f"{label!r}, " for label in list(named)[:10])
        last = len(process.snapshots) - 1
        raise HeapsnapError(f"There is no snapshot {name!r}; choose peak, end, {labels}or a number from 0 to {last}.")
    return snapshot
