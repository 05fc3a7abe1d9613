"""A whole run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from heapsnap.model.combined import combine
from heapsnap.model.footprint import Footprint
from heapsnap.model.process import Process
from heapsnap.model.snapshot import Snapshot
from heapsnap.model.stacks import StackTable

TimeUnit = Literal["B", "ms", "i"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """Every process of a run, or of several merged runs."""

    stacks: StackTable = field(repr=False)  # shared by all processes and snapshots
    processes: tuple[Process, ...]  # in order of starting; never empty, and the first is the program itself
    time_unit: TimeUnit = "B"
    options: tuple[str, ...] = ()  # the profiler's own arguments, as typed
    directory: str = ""  # where the run began
    started_unix_ns: int = 0
    pages_as_heap: bool = False
    sample_bytes: int = 0  # above 0, one allocation in so many bytes was recorded and all sizes are estimates
    sources: Mapping[tuple[str, int], str] = field(default_factory=dict, repr=False)  # text by file and line
    build_ids: Mapping[str, str] = field(default_factory=dict, repr=False)  # in hexadecimal, by a module's path
    footprint: Footprint | None = field(default=None, repr=False)  # None where it was not measured

    @cached_property
    def combined(self) -> Process:
        """The run as one process."""
        if len(self.processes) == 1:
            return self.processes[0]
        return combine(self.processes, self.stacks, time_is_wall_time=self.time_unit == "ms")

    @property
    def largest(self) -> Process:
        """The process with the highest peak."""
        return max(self.processes, key=lambda process: process.peak.total_bytes)

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return self.combined.snapshots

    @property
    def peak(self) -> Snapshot:
        return self.combined.peak

    @property
    def end(self) -> Snapshot:
        return self.combined.end

    def snapshot(self, name: str) -> Snapshot:
        """The latest snapshot with this label; or "peak", "end" or a number."""
        from heapsnap.model.selection import select_snapshot

        return select_snapshot(self.combined, name)
