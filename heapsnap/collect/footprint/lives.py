"""What ended processes have noted of themselves, for peaks that came and went between two readings from outside."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from heapsnap.collect.footprint.estimate import NOTHING, Baseline, estimate, first_baseline
from heapsnap.collect.footprint.figures import SHARED_KINDS
from heapsnap.collect.footprint.members import counts_all_blocks, counts_of
from heapsnap.model.footprint import FootprintParts
from heapsnap_ext.collect import mapped_state, state_file

if TYPE_CHECKING:
    from heapsnap.collect.state_folder import Run

_LITTLE_BYTES, _LITTLE_SHARE = 10 << 20, 0.05


class Life(NamedTuple):
    """Times count from the run's start."""

    peak_ns: int  # the heap's, for want of the kernel's
    peak: FootprintParts
    end_ns: int
    end: FootprintParts

    @property
    def is_explained(self) -> bool:
        """Whether too little was left beside its heap to have lines."""
        if self.end.allocator_free_bytes is None:
            return False
        rest_bytes = self.end.allocator_free_bytes + (self.end.other_bytes or 0)
        return rest_bytes <= max(_LITTLE_BYTES, _LITTLE_SHARE * self.end.total_bytes)


def life_of(
    state: state_file.StateCopy, baseline: Baseline | None, run: Run, end_ns: int, *, is_alone: bool
) -> Life | None:
    """None unless the process has noted its end."""
    memory, sites = mapped_state.memory_of(state), mapped_state.sites_of(state)
    if not any(memory.end):
        return None
    if not baseline:
        header, start_bytes = state_file.header_of(state), memory.start_anonymous_bytes
        is_forked = bool(header["flags"] & state_file.FORKED)
        baseline = first_baseline(start_bytes, is_forked=is_forked, counts_blocks=counts_all_blocks(header, run))
    end = counts_of(memory.end, memory, sites, state_bytes=memory.end.shared_bytes)  # its size is not known
    end = end._replace(profiler_bytes=memory.end_profiler_bytes)
    gone_bytes = max(memory.end.peak_bytes - sum(memory.end[:3]), 0)
    shared_bytes = min(sum(site.peak_resident_bytes for site in sites if site.kind in SHARED_KINDS), gone_bytes)
    peak = end._replace(
        anonymous_bytes=end.anonymous_bytes + gone_bytes - shared_bytes,
        shared_bytes=end.shared_bytes + shared_bytes,
        live_bytes=memory.peak_live_bytes,
        mapped_bytes=sum(site.at_unseen_peak_bytes for site in sites if site.kind == mapped_state.MAPPED),
    )
    return Life(
        min(max(memory.peak_ns - run.started_ns, 0), end_ns),
        estimate(baseline, peak, is_alone=True),
        end_ns,
        estimate(baseline, end, is_alone=is_alone),
    )


def peaks_of(lives: Sequence[Life], longest_rest_ns: int) -> Iterator[tuple[int, FootprintParts]]:
    """The highest that one of them had, and the highest sum of the heaps that the counts may have missed.

    Those are the heaps that peaked less than a rest before their process ended. Each is taken to have lasted till then.
    """
    if not lives:
        return
    largest = max(lives, key=lambda life: life.peak.total_bytes)
    yield largest.peak_ns, largest.peak
    steps = sorted(
        (clock_ns, sign * (life.end.heap_bytes or 0))
        for life in lives
        if life.end_ns - life.peak_ns < longest_rest_ns
        for clock_ns, sign in ((life.peak_ns, 1), (life.end_ns, -1))
    )
    sums = accumulate(size_bytes for _, size_bytes in steps)
    heap_bytes, (clock_ns, _) = max(zip(sums, steps, strict=True), default=(0, (0, 0)))
    yield clock_ns, NOTHING._replace(heap_bytes=heap_bytes)
