"""Finds a measure's amounts in a process, for ranking, comparing and limiting alike."""

from __future__ import annotations

from typing import NamedTuple

from heapsnap.errors import HeapsnapError
from heapsnap.model import EndingKind, Process, Profile, Snapshot, Usage
from heapsnap.model.measures import HELD, HELD_AT_PEAK, MEASURES, Measure
from heapsnap.model.selection import select_snapshot, stand_in_note


class Amounts(NamedTuple):
    profile: Profile
    process: Process
    measure: Measure
    snapshot: Snapshot | None  # if these are its live blocks
    usage: Usage
    notes: tuple[str, ...] = ()

    @property
    def total(self) -> int:
        """In bytes or as a count, as the measure is ranked."""
        if self.snapshot and not self.snapshot.has_tree:
            return self.snapshot.heap_bytes
        return self.usage.total_count if self.measure.is_count else self.usage.total_bytes

    @property
    def ends_summed(self) -> int:
        """How many finished processes' ends these add up, if that is more than what was live at one time."""
        is_end = self.snapshot is self.process.end if self.snapshot else self.measure.when == "end"
        members = members_of(self.profile, self.process)
        finished = sum(member.ending.kind != EndingKind.RUNNING and member.end.heap_bytes > 0 for member in members)
        return finished if is_end and sum(member.end.heap_bytes > 0 for member in members) > 1 else 0


def members_of(profile: Profile, process: Process) -> tuple[Process, ...]:
    """All processes for the combined one; else itself."""
    return (process,) if process in profile.processes else profile.processes


def has_measure(process: Process, measure: Measure) -> bool:
    return not measure.key or measure.key in process.measures


def amounts_of(profile: Profile, process: Process, by: str, *, at: str = "", scanned: bool = False) -> Amounts:
    """`at` names another snapshot for a measure of live blocks. With `scanned`, stacks have holders and types."""
    measure = MEASURES[by]
    if measure.key:
        if not has_measure(process, measure):
            raise HeapsnapError(f"This profile has no figures on {measure.noun}; {measure.if_absent}.")
        if scanned and measure.key != "lost":
            raise HeapsnapError(f"Holders and types are known for live and lost blocks, not for --by={by}.")
        return Amounts(profile, process, measure, None, process.measures[measure.key])
    at = at or measure.when
    snapshot = select_snapshot(process, at)
    usage = _scanned(profile, process, snapshot, at) if scanned else snapshot.usage
    return Amounts(profile, process, measure, snapshot, usage, tuple(stand_in_note(process, at)))


def _scanned(profile: Profile, process: Process, snapshot: Snapshot, at: str) -> Usage:
    """A process that was not scanned still counts, on stacks without those labels."""
    if snapshot is not process.end and snapshot is not process.peak:
        raise HeapsnapError(f"Holders and types are known at the end and the peak, not at snapshot {at!r}.")
    is_end = snapshot is process.end and (at != "peak" or HELD_AT_PEAK not in process.measures)
    key = HELD if is_end else HELD_AT_PEAK
    if key not in process.measures:
        advice = "--by=end, or " if HELD in process.measures else ""
        when = "the end" if is_end else "the peak"
        raise HeapsnapError(f"This profile has no holders or types at {when}; use {advice}`run --holders=always`.")
    return Usage.sum(
        member.measures.get(key) or (member.end if is_end else member.peak).usage
        for member in members_of(profile, process)
    )
