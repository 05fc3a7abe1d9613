"""What is worth saying beside the peak. Each finding is empty unless it is large enough to act on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence

from heapsnap.analysis.blame import IMPORTS, INTERPRETER, Blame, Row
from heapsnap.analysis.growth import Growth, Trend, find_growth
from heapsnap.model import EndingKind, Process, Usage

_MIB = 1 << 20
_LEAK_BYTES, _LEAK_SHARE = 64 << 10, 0.001  # the share is of the process's peak
_SHORT_LIFE = 0.25  # of the longest process's
_ENDED_GROWTH_BYTES, _ENDED_GROWTH_SPAN = _MIB, 0.3  # growth that did not go on must be more to be news
_BY_PRODUCT_SHARE = 0.1  # of all the blocks allocated
_IDLE_SHARE = 0.05  # of all the bytes allocated
_CHURN_FACTOR, _CHURN_BYTES, _CHURN_BLOCKS, _CHURN_SHARE = 20, 256 * _MIB, 1_000_000, 0.2
_ONE_CALLER_SHARE = 0.9
_STRIPPED_SHARE = 0.25


def leaks(blame: Blame, processes: Sequence[Process], *, in_byte_time: bool = False) -> list[Growth]:
    """What grew until the end, the clean-up at exit or, where byte time shows it, the end of the program's work."""
    longest_ns = max(map(_lifetime_ns, processes))
    large = [
        process
        for process in processes
        if process.peak.heap_bytes >= _LEAK_BYTES
        # A short-lived child that finished gave all back to the system, as compilers and linkers do.
        and (process.ending.kind != EndingKind.EXITED or _lifetime_ns(process) >= _SHORT_LIFE * longest_ns)
    ]
    return [
        growth
        for growth in find_growth(blame, large, _LEAK_BYTES)
        if growth.growth_bytes >= _LEAK_SHARE * growth.process.peak.heap_bytes
        and (growth.trend == Trend.GROWING or _is_large_and_long(growth))
        and (growth.trend != Trend.LEVELLED_OFF or (in_byte_time and _is_idle_after(growth.process, growth.stop_ns)))
        and blame.site(growth.group) not in (IMPORTS, INTERPRETER)
    ]


def _is_large_and_long(growth: Growth) -> bool:
    return growth.growth_bytes >= _ENDED_GROWTH_BYTES and growth.span >= _ENDED_GROWTH_SPAN


def is_by_product(blame: Blame, growth: Growth) -> bool:
    """Whether the line's blocks piled up beside other work, rather than being what the work was for."""
    process = growth.process
    blocks = sum(count for group, _, count in blame.totals(process.peak.usage) if group == growth.group)
    return blocks < _BY_PRODUCT_SHARE * process.allocated.total_count


def _is_idle_after(process: Process, clock_ns: int) -> bool:
    """A service that is stopped some time after its load has not shown that its growth would level off."""
    if process.end.elapsed_ns is None:
        return False
    # Byte time is what was allocated plus what was freed, so this is twice the former.
    work = [snapshot.time + snapshot.total_bytes for snapshot in process.snapshots]
    done = sum((snapshot.elapsed_ns or 0) <= clock_ns for snapshot in process.snapshots)
    return work[-1] - work[done - 1] <= _IDLE_SHARE * work[-1]


def _lifetime_ns(process: Process) -> int:
    return (process.end.elapsed_ns or 0) - process.start_ns


def shared_by(blame: Blame, row: Row, usage: Usage, limit: int) -> list[Row]:
    """The largest callers of a row's function, if it is a helper that several lines get their memory through."""
    if row.site == IMPORTS or row.blocks == 1 or row.site.is_nameless:
        return []
    callers = blame.callers(row.group)
    totals = callers.totals(usage)
    rows = callers.ranked(totals, limit)
    are_known = 2 * totals.total_bytes > row.size_bytes
    return rows if len(rows) > 1 and are_known and rows[0].size_bytes < _ONE_CALLER_SHARE * row.size_bytes else []


def leaking_caller(blame: Blame, leak: Growth) -> tuple[Blame, Growth] | None:
    """The one caller that grows, if the leaking function is a helper whose other callers do not."""
    if blame.site(leak.group).is_nameless:
        return None
    callers = blame.callers(leak.group)
    if callers.group_limit <= 2:
        return None
    found = find_growth(callers, [leak.process])
    is_alone = len(found) == 1 or (found and 10 * found[1].growth_bytes < found[0].growth_bytes)
    return (callers, found[0]) if is_alone and found[0].trend == leak.trend else None


def stripped_module(blame: Blame, usage: Usage, build_ids: Container[str]) -> str | None:
    """The module, of those with a build id, whose nameless code takes the blame for much of the usage."""
    by_module: Counter[str] = Counter()
    if any(not frame.function for _, frame in blame.stacks.native_frames()):
        for frame, size_bytes, _ in blame.by_frame(usage):
            if not frame.function and frame.module in build_ids:
                by_module[frame.module] += size_bytes
    return next(
        (module for module, size in by_module.most_common(1) if size >= _STRIPPED_SHARE * usage.total_bytes), None
    )


def churn(blame: Blame, process: Process, limit: int) -> list[Row]:
    """Sites that allocated many times more, in all, than the whole heap ever held."""
    allocated, peak = process.allocated, process.peak
    total_bytes, total_blocks = allocated.total_bytes, allocated.total_count
    min_bytes = max(_CHURN_BYTES, _CHURN_FACTOR * peak.heap_bytes, _CHURN_SHARE * total_bytes)
    min_blocks = max(_CHURN_BLOCKS, _CHURN_FACTOR * peak.usage.total_count, _CHURN_SHARE * total_blocks)
    if total_bytes < min_bytes and total_blocks < min_blocks:
        return []
    totals = blame.totals(allocated)
    rows = [row for row in blame.ranked(totals, limit) if row.size_bytes >= min_bytes]
    rows += [row for row in blame.ranked(totals, limit, "blocks") if row.blocks >= min_blocks and row not in rows]
    return rows[:limit]
