"""Carries a process's latest survey forward by the counts that cost next to nothing to read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from heapsnap.model.footprint import FootprintParts

NOTHING = FootprintParts(*[0] * len(FootprintParts._fields))
_FIXED_TABLES_BYTES, _MOST_TABLES_PER_BYTE = 256 << 10, 0.2


class Counts(NamedTuple):
    """The kernel's resident bytes, in which a shared page counts in full, and the core's."""

    anonymous_bytes: int = 0
    file_bytes: int = 0
    shared_bytes: int = 0
    live_bytes: int = 0
    peak_live_bytes: int = 0
    mapped_bytes: int = 0  # private, in the program's own mappings
    profiler_bytes: int | None = None  # its anonymous memory; known only where a process has noted its end


class Baseline(NamedTuple):
    """A process at its latest survey."""

    parts: FootprintParts = NOTHING
    counts: Counts = Counts()
    # What others would pay for if this process were gone.
    common_shared_bytes: int = 0
    common_file_bytes: int = 0


def first_baseline(start_anonymous_bytes: int, *, is_forked: bool, counts_blocks: bool) -> Baseline:
    """Until a survey. What a forked child starts with is its parent's."""
    parts = NOTHING if counts_blocks else NOTHING._replace(heap_bytes=None, allocator_free_bytes=None)
    return Baseline(parts, Counts(anonymous_bytes=start_anonymous_bytes * is_forked))


def estimate(baseline: Baseline, now: Counts, *, is_alone: bool) -> FootprintParts:
    """Where a process is not alone, its new pages of files and shared memory may be pages that others have too."""
    parts, then = baseline.parts, baseline.counts
    heap, free, mapped, shared, stack, copied, file, other, profiler = (part or 0 for part in parts)
    gained_bytes = now.anonymous_bytes - then.anonymous_bytes
    # The process's own figure may be older than the survey's, so it is believed lower only as far as memory has gone.
    mapped_gained_bytes = max(now.mapped_bytes - then.mapped_bytes, min(gained_bytes, 0))
    tables_gained_bytes = min(_tables_gained_bytes(baseline, now, mapped_gained_bytes), now.anonymous_bytes)
    left_bytes = max(heap + free + mapped + stack + copied + other + gained_bytes - tables_gained_bytes, 0)
    freed_bytes = max(then.live_bytes - now.live_bytes, now.peak_live_bytes - max(now.live_bytes, then.peak_live_bytes))
    wanted = {
        "stack_bytes": stack,
        "copied_bytes": copied,
        "mapped_bytes": mapped + mapped_gained_bytes,
        # Blocks that were untouched then may have been touched since.
        "heap_bytes": min(now.live_bytes, heap + max(gained_bytes, now.live_bytes - then.live_bytes, 0))
        + max(heap - then.live_bytes, 0),
        "allocator_free_bytes": free + freed_bytes,
    }
    sizes: dict[str, int | None] = {}
    for name, size_bytes in wanted.items():
        sizes[name] = None if getattr(parts, name) is None else min(max(size_bytes, 0), left_bytes)
        left_bytes -= sizes[name] or 0
    # The core measures only now and then, so what a program of mappings has gained is most likely in them.
    if sizes["mapped_bytes"] and 2 * now.mapped_bytes > now.anonymous_bytes:
        sizes["mapped_bytes"] += left_bytes
        left_bytes = 0
    if now.shared_bytes < then.shared_bytes:
        shared = shared * now.shared_bytes // then.shared_bytes
    return FootprintParts(
        shared_bytes=max(shared, now.shared_bytes * is_alone),
        file_bytes=max(file + (now.file_bytes - then.file_bytes) * is_alone, 0),
        other_bytes=left_bytes,
        profiler_bytes=None if parts.profiler_bytes is None else profiler + tables_gained_bytes,
        **sizes,
    )


def _tables_gained_bytes(baseline: Baseline, now: Counts, mapped_gained_bytes: int) -> int:
    """heapsnap's tables grow with the heap, and never shrink."""
    then, profiler_bytes = baseline.counts, baseline.parts.profiler_bytes or 0
    if now.profiler_bytes is not None:
        return max(now.profiler_bytes - profiler_bytes, 0)
    gained_bytes = max(now.anonymous_bytes - then.anonymous_bytes - max(mapped_gained_bytes, 0), 0)
    unexplained_bytes = gained_bytes - (now.live_bytes - then.live_bytes)
    if not profiler_bytes:  # there has been no survey
        return max(min(unexplained_bytes, int(now.peak_live_bytes * _MOST_TABLES_PER_BYTE) + _FIXED_TABLES_BYTES), 0)
    per_byte = max(profiler_bytes - _FIXED_TABLES_BYTES, 0) / max(then.anonymous_bytes - then.mapped_bytes, 1)
    size_bytes = min(int(gained_bytes * min(per_byte, _MOST_TABLES_PER_BYTE)), now.peak_live_bytes)
    return min(size_bytes, unexplained_bytes) if unexplained_bytes >= 0 else size_bytes


def sum_of_parts(all_parts: Iterable[FootprintParts]) -> FootprintParts:
    """A part is unknown if it is so in processes that have a twentieth of the whole."""
    all_parts = list(all_parts)
    totals = [parts.total_bytes for parts in all_parts]
    sums: dict[str, int | None] = {}
    unknown_bytes = 0
    for index, name in enumerate(FootprintParts._fields):
        sums[name] = size_bytes = sum(parts[index] or 0 for parts in all_parts)
        lacking_bytes = sum(total for parts, total in zip(all_parts, totals, strict=True) if parts[index] is None)
        if lacking_bytes > sum(totals) // 20:
            sums[name] = None
            unknown_bytes += size_bytes * (name != "profiler_bytes")
    return FootprintParts(**sums | {"other_bytes": (sums["other_bytes"] or 0) + unknown_bytes})
