"""One screen on a running job: the heap and footprint over time, the top and the growing lines, and the processes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heapsnap.analysis import findings
from heapsnap.analysis.blame import GROUPINGS, Blame, GroupBy
from heapsnap.analysis.footprint import growing_mappings
from heapsnap.analysis.growth import Trend
from heapsnap.analysis.ranking import rank_sites
from heapsnap.model import EndingKind, Process, Profile
from heapsnap.model.footprint import value_at
from heapsnap.reports.caveats import caveats
from heapsnap.reports.processes import headline, process_count, process_table
from heapsnap.reports.rows import growth_lines
from heapsnap.reports.style import BARS, Style, resample
from heapsnap.reports.top import ranking_lines
from heapsnap.text import fit, format_bytes, format_duration, plural

SORTS: dict[str, str] = {
    "end": "Live now",
    "growth": "Growth",
    "peak": "At the peak",
    "allocated": "Bytes allocated so far, freed or not",
    "allocations": "Allocations so far, freed or not",
}
_GROUPINGS = GROUPINGS[:-1]  # a stack takes a screen of its own
_KEYS = "s sort  g group  p pause  w save  q quit"
_AXIS_WIDTH = 11
_MAX_SAMPLES = 2000
_LIST_ROWS = 3


@dataclass
class Dashboard:
    """What the screen shows. It knows no terminal."""

    profile: Profile
    focus: Sequence[str] = ()
    hide: Sequence[str] = ()
    by: str = "end"
    group_by: GroupBy = "line"
    is_paused: bool = False
    message: str = ""

    def __post_init__(self) -> None:
        # The profile's own snapshots follow byte time, so the dashboard adds a sample of its own at each update.
        self._samples = _samples(self.profile)

    def update(self, profile: Profile) -> None:
        self.profile = profile
        latest_ns = self._samples[-1][0]
        self._samples += [sample for sample in _samples(profile) if sample[0] > latest_ns]
        if len(self._samples) > _MAX_SAMPLES:
            *older, newest = self._samples
            self._samples = [*(max(pair, key=lambda s: s[1]) for pair in zip(older[::2], older[1::2], strict=False))]
            self._samples.append(newest)

    def next_sort(self) -> None:
        order = [*SORTS]
        self.by = order[(order.index(self.by) + 1) % len(order)]

    def next_grouping(self) -> None:
        self.group_by = _GROUPINGS[(_GROUPINGS.index(self.group_by) + 1) % len(_GROUPINGS)]

    def lines(self, style: Style, height: int) -> list[str]:
        """Exactly `height` lines."""
        profile, run = self.profile, self.profile.combined
        blame = Blame(profile.stacks, self.group_by, focus=self.focus, hide=self.hide, must_match=False)
        running = [process for process in profile.processes if process.ending.kind == EndingKind.RUNNING]
        # The run's end also counts what ended processes never freed, which is not there now.
        now = _as_of_now(profile, running)
        top = [headline(profile, run, style), fit(self._totals(now), style.width)]
        if height >= 16:
            top += self._chart(style, max(3, height // 5))
        bottom = [*self._growing(blame, running, style), *self._processes(running, style)] if height >= 20 else []
        bottom += [fit(f"Note: {note}", style.width) for note in caveats(profile, run)[:1]]
        status = "  ".join(filter(None, ["PAUSED" * self.is_paused, self.message]))
        bottom.append(
            style.strong(fit(status, style.width))
            + style.faint(fit(f"  {_KEYS}" if status else _KEYS, style.width - len(status)))
        )
        room = max(height - len(top) - len(bottom), 0)
        source = now if self.by in ("end", "growth") else profile
        ranking = rank_sites(source, source.combined, blame, self.by, max(room - 2, 1))
        table = [style.strong(fit(SORTS[self.by], style.width)), *ranking_lines(profile, blame, ranking, style)]
        return [*top, *(table + [""] * room)[:room], *bottom][-height:]

    @property
    def _resident_name(self) -> str:
        return "footprint" if self.profile.footprint else "RSS"

    def _totals(self, now: Profile) -> str:
        run, end = self.profile.combined, now.combined.end
        footprint = self.profile.footprint
        resident_bytes = footprint.end.total_bytes if footprint else end.rss_bytes
        text = f"Heap {format_bytes(end.heap_bytes)}; {self._resident_name} {format_bytes(resident_bytes)}; "
        text += f"{format_bytes(end.unseen_bytes)} mapped; " * bool(end.unseen_bytes)
        text += f"peak heap {format_bytes(run.peak.heap_bytes)}{' (sampled)' * run.peak_is_sampled}"
        return f"{text}; {plural(run.allocated.total_count, 'allocation')}"

    def _chart(self, style: Style, rows: int) -> list[str]:
        times, heaps, resident = zip(*self._samples, strict=True)
        count = style.width - _AXIS_WIDTH - 1
        places = [time / max(times[-1], 1) for time in times]
        heap_bars, marks = resample(heaps, places, count), resample(resident, places, count)
        high = max(-(-max(heap_bars) * rows // (rows - 1)), *marks, 1)  # leaves a row for the dots above the heap
        lines = []
        for row in reversed(range(rows)):
            cells = ""
            for heap_bytes, mark_bytes in zip(heap_bars, marks, strict=True):
                eighths = min(-(-heap_bytes * rows * 8 // high) - row * 8, 8)
                above_heap = -(-heap_bytes * rows // high)
                if mark_bytes >= heap_bytes and mark_bytes and row == max((mark_bytes * rows - 1) // high, above_heap):
                    cells += "·"
                else:
                    cells += BARS[eighths - 1] if eighths > 0 else " "
            label = format_bytes(high) if row == rows - 1 else "" if row else "0"
            lines.append(style.faint(f"{label:>{_AXIS_WIDTH - 1}} │") + style.place(cells.rstrip()))
        legend, end = f"{'':{_AXIS_WIDTH + 1}}█ heap  · {self._resident_name}", format_duration(times[-1])
        return [*lines, style.faint(fit(legend + end.rjust(style.width - len(legend)), style.width))]

    def _growing(self, blame: Blame, running: Sequence[Process], style: Style) -> list[str]:
        found = [] if self.by == "growth" else findings.leaks(blame, running or self.profile.processes)
        found = [leak for leak in found if leak.trend == Trend.GROWING] + growing_mappings(blame, running)
        found.sort(key=lambda growth: growth.rank, reverse=True)
        lines = growth_lines(blame, found[:_LIST_ROWS], self.profile, style)
        return [style.strong("Growing"), *lines] if lines else []

    def _processes(self, running: Sequence[Process], style: Style) -> list[str]:
        total = process_count(self.profile)
        if total == 1 or not running:
            return []
        largest = sorted(running, key=lambda process: -process.end.heap_bytes)[:_LIST_ROWS]
        entries = [(format_bytes(process.end.heap_bytes), process) for process in largest]
        heading = f"Processes: {len(running)} running, {total - len(running)} ended"
        return [style.strong(fit(heading, style.width)), *process_table(entries, self.profile, style)]


def _as_of_now(profile: Profile, running: Sequence[Process]) -> Profile:
    if not running or len(running) == len(profile.processes):
        return profile
    return replace(profile, processes=tuple(running))


def _samples(profile: Profile) -> list[tuple[int, int, int]]:
    """The clock, the heap and the footprint at each snapshot."""
    samples = [(each.elapsed_ns or 0, each.heap_bytes, each.rss_bytes) for each in profile.combined.snapshots]
    if not (footprint := profile.footprint):
        return samples
    return [(clock_ns, heap, int(value_at(footprint.timeline, clock_ns))) for clock_ns, heap, _ in samples]
