"""Moves a profile's bytes to other stacks."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import replace

from heapsnap.analysis.patterns import function_matcher
from heapsnap.model.footprint import MappedReading
from heapsnap.model.process import Process, sum_by_stack
from heapsnap.model.profile import Profile
from heapsnap.model.snapshot import Snapshot
from heapsnap.model.stacks import StackTable, StackTableBuilder
from heapsnap_ext.model.call_tree import trim_innermost
from heapsnap_ext.model.usage import Usage


def apply_alloc_fns(profile: Profile, patterns: Iterable[str]) -> Profile:
    """Treats these functions as allocators: where they are innermost in a stack, their caller takes the bytes."""
    matches = function_matcher(patterns)
    return without_innermost(profile, bytes(matches(frame.function) for frame in profile.stacks.frames))


def without_innermost(profile: Profile, unwanted: bytes) -> Profile:
    """Where frames with `unwanted[frame_id]` set are innermost in a stack, their caller takes the bytes."""
    stacks = profile.stacks
    if not any(unwanted):
        return profile
    moved = trim_innermost(stacks.parents, stacks.frame_ids, unwanted)
    if stacks.twins:  # a caller gets a twin of its own
        builder = StackTableBuilder(stacks.labels_of(0))
        plain = builder.add_table(stacks)
        moved = array("I", map(plain.__getitem__, moved))
        for twin in stacks.twins:
            moved[twin] = builder.labelled(moved[twin], stacks.labels_of(twin))
        stacks = builder.table
    processes = tuple(regroup(process, stacks, moved) for process in profile.processes)
    return replace(profile, stacks=stacks, processes=processes)


def regroup(process: Process, stacks: StackTable, moved: array[int] | None, delay_ns: int = 0) -> Process:
    """The process with `moved[stack]`, of the given table, in each stack's place, and starting so much later."""

    def move(usage: Usage) -> Usage:
        return usage if moved is None else usage.regroup(moved)

    def new_stack(stack: int) -> int:
        return stack if moved is None else moved[stack]

    copies: dict[Snapshot | None, Snapshot] = {}
    for snapshot in process.snapshots:
        base = copies.get(snapshot.base)
        changes = snapshot.changes if base or not snapshot.base or not snapshot.has_tree else snapshot.usage
        copies[snapshot] = replace(
            snapshot,
            elapsed_ns=None if snapshot.elapsed_ns is None else snapshot.elapsed_ns + delay_ns,
            stacks=stacks,
            changes=None if changes is None else move(changes),
            base=base,
        )
    return replace(
        process,
        start_ns=process.start_ns + delay_ns,
        snapshots=tuple(copies.values()),
        peak=copies[process.peak],
        end=copies[process.end],
        measures={key: move(usage) for key, usage in process.measures.items()},
        mapped=sum_by_stack(site._replace(stack=new_stack(site.stack)) for site in process.mapped),
        mapped_history=tuple(MappedReading(time + delay_ns, move(usage)) for time, usage in process.mapped_history),
        failures=tuple(failure._replace(stack=new_stack(failure.stack)) for failure in process.failures),
    )
