"""One process image: from a fork or an exec to the exit or the next exec."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from heapsnap.model.caveats import Caveat, Hides
from heapsnap.model.footprint import MappedReading
from heapsnap.model.snapshot import Snapshot
from heapsnap_ext.model.usage import Usage


class EndingKind(StrEnum):
    EXITED = "exited"
    SIGNALLED = "signalled"
    OUT_OF_MEMORY = "out-of-memory"  # SIGKILL, with evidence that the kernel sent it for lack of memory
    EXEC = "exec"
    RUNNING = "running"  # still alive when the profile was made
    UNKNOWN = "unknown"


class Ending(NamedTuple):
    kind: EndingKind = EndingKind.UNKNOWN
    code: int = 0  # the exit status, or the signal's number


class FailedAllocation(NamedTuple):
    stack: int
    size_bytes: int


class MappedSite(NamedTuple):
    """The anonymous memory that one stack mapped. Resident bytes are sampled."""

    stack: int
    peak_reserved_bytes: int
    peak_resident_bytes: int
    end_reserved_bytes: int
    end_resident_bytes: int


def sum_by_stack(sites: Iterable[MappedSite]) -> tuple[MappedSite, ...]:
    groups: dict[int, list[MappedSite]] = {}
    for site in sites:
        groups.setdefault(site.stack, []).append(site)
    return tuple(
        MappedSite._make(map(sum, zip(*group, strict=True)))._replace(stack=stack) for stack, group in groups.items()
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Process:
    """Its timeline and its totals."""

    pid: int = 0
    parent: int | None = None  # index in `Profile.processes` of the image that forked, spawned or exec'd this one
    command: tuple[str, ...] = ()
    host: str = ""
    rank: int | None = None  # in an MPI or Slurm job
    ending: Ending = field(default_factory=Ending)
    start_ns: int = 0  # since the run began
    snapshots: tuple[Snapshot, ...] = field(repr=False)  # in time order; never empty
    peak: Snapshot = field(repr=False)  # one of `snapshots`
    end: Snapshot = field(repr=False)  # the last of `snapshots`, except for several processes combined
    peak_rss_bytes: int = 0
    exit_ns: int = 0  # the last part of its life, after the recording had ended: an interpreter's teardown
    peak_unseen_bytes: int = 0  # the most resident anonymous memory that no recorded allocator owned
    highest_with_unseen_bytes: int = 0  # of that and the heap together, also between snapshots
    # Amounts by stack, under the keys that `model.measures` declares. One that was not measured is absent.
    measures: Mapping[str, Usage] = field(default_factory=dict, repr=False)
    mapped: tuple[MappedSite, ...] = ()
    mapped_history: tuple[MappedReading, ...] = field(default=(), repr=False)
    failures: tuple[FailedAllocation, ...] = ()  # the latest few, oldest first
    peak_is_sampled: bool = False  # the peak, its tree and byte time come from periodic readings
    caveats: tuple[Caveat, ...] = ()  # what limits these figures; reports show them all

    @property
    def allocated(self) -> Usage:
        """All bytes and blocks ever allocated, by stack."""
        return self.measures.get("allocated") or Usage()

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats as sentences."""
        return tuple(map(str, self.caveats))

    @property
    def peak_with_unseen_bytes(self) -> int:
        """What a limit on the peak applies to: the heap, and the resident memory whose blocks could not be seen."""
        sums = (each.heap_bytes + each.unseen_bytes for each in self.snapshots)
        return max(self.peak_unseen_bytes, self.highest_with_unseen_bytes, *sums)

    def caveats_hiding(self, figures: Hides) -> list[Caveat]:
        return [caveat for caveat in self.caveats if caveat.kind.hides & figures]
