"""Joins the profiles of several runs, such as the ranks of one job."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from heapsnap.analysis.regroup import regroup
from heapsnap.errors import HeapsnapError
from heapsnap.model.process import Process
from heapsnap.model.profile import Profile
from heapsnap.model.stacks import StackTableBuilder

_MAX_DELAY_NS = 1 << 61  # 73 years


def merge(named_profiles: Iterable[tuple[str, Profile]]) -> Profile:
    """Runs are placed on one timeline by their hosts' clocks, and listed by rank. Names are for messages.

    The profiles are taken one at a time, so only one table of stacks is in memory beside the joined one.
    """
    builder = StackTableBuilder()
    runs: list[Profile] = []
    sources: dict[tuple[str, int], str] = {}
    build_ids: dict[str, str] = {}
    owners: dict[tuple[str, int, int], str] = {}
    first_name = ""
    for name, profile in named_profiles:
        first_name = first_name or name
        if runs:
            _check_alike(runs[0], profile, f"{first_name!r} and {name!r}")
        _check_new(profile, name, owners)
        moved = builder.add_table(profile.stacks, keep_labels=True)
        processes = tuple(regroup(process, builder.table, moved) for process in profile.processes)
        runs.append(replace(profile, stacks=builder.table, processes=processes, sources={}))
        sources.update(profile.sources)
        build_ids.update(profile.build_ids)
    runs.sort(key=lambda run: (run.processes[0].rank is None, run.processes[0].rank, run.started_unix_ns))
    started_unix_ns = min((run.started_unix_ns for run in runs if run.started_unix_ns), default=0)
    joined: list[Process] = []
    for run in runs:
        delay_ns, first = min(max(run.started_unix_ns - started_unix_ns, 0), _MAX_DELAY_NS), len(joined)
        for process in run.processes:
            parent = None if process.parent is None else first + process.parent
            joined.append(replace(regroup(process, builder.table, None, delay_ns), parent=parent))
    return replace(
        runs[0],
        processes=tuple(joined),
        started_unix_ns=started_unix_ns,
        sample_bytes=max(run.sample_bytes for run in runs),
        sources=sources,
        build_ids=build_ids,
        footprint=runs[0].footprint if len(runs) == 1 else None,
    )


def _check_alike(first: Profile, other: Profile, names: str) -> None:
    if first.time_unit != other.time_unit:
        units = f"{first.time_unit} and {other.time_unit}"
        raise HeapsnapError(f"{names} count time in different units, {units}; record both with one --time-unit.")
    if first.pages_as_heap != other.pages_as_heap:
        raise HeapsnapError(f"{names} differ in --pages-as-heap; record both the same way.")


def _check_new(profile: Profile, name: str, owners: dict[tuple[str, int, int], str]) -> None:
    """A process that is in two files, as after an earlier merge, would count twice."""
    if profile.started_unix_ns:
        keys = [
            (process.host, process.pid, profile.started_unix_ns + process.start_ns) for process in profile.processes
        ]
        for key in keys:
            if key in owners:
                raise HeapsnapError(f"{owners[key]!r} and {name!r} both hold process {key[1]}; leave one of them out.")
        owners.update(dict.fromkeys(keys, name))
