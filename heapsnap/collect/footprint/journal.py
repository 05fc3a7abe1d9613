"""What has been measured of a run from outside. It is kept in the state folder, for `snapshot` and `recover`."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from heapsnap.collect.footprint.estimate import NOTHING, Baseline, Counts
from heapsnap.collect.series import Readings
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading, Keeper
from heapsnap_ext.collect.mapped_state import ARENA, THREAD_STACK, Site

_TIMELINE_READINGS, _HISTORY_READINGS = 200, 64
_SURVEY_ADVANTAGE = 0.03
Rows = list[tuple[int, int, int]]  # a stack in the core's numbering, bytes and a count
SiteBytes = list[int]  # by the site's index


@dataclass
class ProcessJournal:
    baseline: Baseline | None = None
    was_surveyed_at_end: bool = False
    # Resident bytes. A site that is missing has had none.
    site_bytes: SiteBytes = field(default_factory=list)
    site_peak_bytes: SiteBytes = field(default_factory=list)
    site_bytes_at_unseen_peak: SiteBytes = field(default_factory=list)
    unnamed_bytes_at_unseen_peak: int = 0
    peak_with_unseen_bytes: int = 0
    # For a thread's stack it has the reserved bytes, as only a survey knows how much of them is resident.
    history: Readings[SiteBytes] = field(default_factory=lambda: Readings(_HISTORY_READINGS))
    measures: dict[str, Rows] = field(default_factory=dict)
    scanned_free_bytes: int = 0  # when the measures "pinned" and "copied" were taken
    scanned_copied_bytes: int = 0

    def set_site_bytes(self, elapsed_ns: int, sites: list[Site], sizes_bytes: SiteBytes) -> None:
        self.site_bytes = [min(size, site.reserved_bytes) for site, size in zip(sites, sizes_bytes, strict=True)]
        pairs = zip(sites, self.site_bytes, strict=True)
        if any(site.kind < ARENA for site in sites):
            sizes = [s.reserved_bytes if s.kind == THREAD_STACK else size * (s.kind < ARENA) for s, size in pairs]
            self.history.add(elapsed_ns, sizes)

    @property
    def peak_unseen_bytes(self) -> int:
        return sum(self.site_bytes_at_unseen_peak) + self.unnamed_bytes_at_unseen_peak


@dataclass
class Journal:
    """Times count from the run's start."""

    timeline: Readings[int] = field(default_factory=lambda: Readings(_TIMELINE_READINGS))
    starts_empty: bool = True  # unless heapsnap was attached
    peak_ns: int = 0
    peak: FootprintParts = NOTHING
    peak_is_surveyed: bool = False
    end_ns: int = 0
    end: FootprintParts = NOTHING
    keeper: Keeper = Keeper.UNKNOWN
    kept_bytes: int = 0  # the most that a scan has found it to keep
    processes: dict[str, ProcessJournal] = field(default_factory=dict)  # by the state file's name

    def of(self, name: str) -> ProcessJournal:
        return self.processes.get(name) or self.processes.setdefault(name, ProcessJournal())

    def add(self, elapsed_ns: int, parts: FootprintParts, *, is_surveyed: bool = False) -> None:
        if is_surveyed and not self.peak_is_surveyed:
            self.peak = _explained(self.peak, parts)
        self.consider_peak(elapsed_ns, parts, is_surveyed=is_surveyed)
        if elapsed_ns >= self.end_ns:
            self.end_ns, self.end = elapsed_ns, parts
            self.timeline.add(elapsed_ns, parts.total_bytes)

    def consider_peak(
        self, elapsed_ns: int, parts: FootprintParts, *, is_surveyed: bool = False, knows_profiler: bool = False
    ) -> None:
        """An estimate must be clearly higher than a survey. One that took heapsnap's tables for heap is not higher."""
        advantage = _SURVEY_ADVANTAGE * (is_surveyed - self.peak_is_surveyed)
        is_higher = parts.total_bytes * (1 + advantage) > self.peak.total_bytes
        if (is_surveyed or knows_profiler) and not self.peak_is_surveyed:
            is_higher |= sum(filter(None, parts)) * (1 + _SURVEY_ADVANTAGE) > sum(filter(None, self.peak))
        if is_higher:
            self.peak_ns, self.peak, self.peak_is_surveyed = elapsed_ns, parts, is_surveyed

    def footprint(self) -> Footprint | None:
        highest_bytes = self.peak.total_bytes
        readings = ({0: 0} if self.starts_empty else {}) | dict(self.timeline.readings) | {self.peak_ns: highest_bytes}
        timeline = tuple(FootprintReading(time, min(size, highest_bytes)) for time, size in sorted(readings.items()))
        end = self.end if self.end.total_bytes <= highest_bytes else self.peak
        return Footprint(timeline, self.peak_ns, self.peak, end, Keeper(self.keeper)) if highest_bytes else None

    def save(self, path: str) -> None:
        """Not at all, if there is no room."""
        with suppress(OSError):
            with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(json.dumps(self, default=vars))
            os.replace(f"{path}.new", path)
        with suppress(OSError):
            os.unlink(f"{path}.new")

    @classmethod
    def load(cls, path: str) -> Journal:
        """An empty one, if there is none."""
        with suppress(OSError, ValueError, TypeError, KeyError), open(path, "rb") as file:
            entry = json.load(file)
            decoded = {
                "timeline": _readings(entry["timeline"]),
                "peak": FootprintParts._make(entry["peak"]),
                "end": FootprintParts._make(entry["end"]),
                "processes": {name: _process_journal(each) for name, each in entry["processes"].items()},
            }
            return cls(**entry | decoded)
        return cls()


def _explained(estimate: FootprintParts, later: FootprintParts) -> FootprintParts:
    """What an estimate could not place goes to the parts that a later survey has found larger."""
    for name in ("allocator_free_bytes", "mapped_bytes", "stack_bytes", "profiler_bytes"):
        before, after, other_bytes = getattr(estimate, name), getattr(later, name), estimate.other_bytes or 0
        if before is not None and after is not None and after > before:
            moved_bytes = min(after - before, other_bytes)
            estimate = estimate._replace(**{name: before + moved_bytes, "other_bytes": other_bytes - moved_bytes})
    return estimate


def _readings(entry: dict[str, Any]) -> Readings[Any]:
    readings: Readings[Any] = Readings(0)
    vars(readings).update(entry)
    return readings


def _process_journal(entry: dict[str, Any]) -> ProcessJournal:
    baseline = entry["baseline"]
    baseline = baseline and Baseline(FootprintParts._make(baseline[0]), Counts._make(baseline[1]), *baseline[2:])
    entry.update(baseline=baseline, history=_readings(entry["history"]))
    return ProcessJournal(**entry)
