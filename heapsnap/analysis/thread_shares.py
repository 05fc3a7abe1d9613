"""Finds the thread, or the pool of threads, that holds most of a line's memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from heapsnap.analysis.blame import Blame, Row
from heapsnap.analysis.labels import pool_of
from heapsnap.model import Process, StackTable, Usage

_MOST = 2 / 3


class ThreadShare(NamedTuple):
    name: str  # a pool's is a pattern, as in "worker-*"
    thread_count: int  # of those that ran the line
    size_bytes: int


def largest_thread_share(blame: Blame, row: Row, live: Usage, processes: Sequence[Process]) -> ThreadShare | None:
    """None if it would be no news: the line's threads hold much the same, or the main thread holds most."""
    names = [dict(labels).get("thread", "") for labels in blame.stacks.label_sets]
    if len(set(names)) == 1:
        return None
    live_bytes = _bytes_by_thread(blame, row.group, live, names)
    thread, size_bytes = next(iter(live_bytes.most_common(1)), ("", 0))
    is_most = size_bytes >= _MOST * row.size_bytes
    if (is_most and thread == names[0]) or not any(_has_threads(blame.stacks, each, names) for each in processes):
        return None
    if is_most:
        return ThreadShare(thread, 1, size_bytes)
    threads = {*live_bytes}.union(*(_bytes_by_thread(blame, row.group, each.allocated, names) for each in processes))
    by_pool: Counter[str] = Counter()
    for thread, size_bytes in live_bytes.items():
        by_pool[pool_of(thread)] += size_bytes
    pool, size_bytes = by_pool.most_common(1)[0]
    thread_count = sum(pool_of(thread) == pool for thread in threads)
    is_news = size_bytes >= _MOST * row.size_bytes and thread_count < len(threads)
    return ThreadShare(pool, thread_count, size_bytes) if is_news else None


def _has_threads(stacks: StackTable, process: Process, names: list[str]) -> bool:
    label_set_ids = set(map(stacks.twins.get, process.allocated.stacks))
    return len({names[label_set_id or 0] for label_set_id in label_set_ids}) > 1


def _bytes_by_thread(blame: Blame, group: int, usage: Usage, names: list[str]) -> Counter[str]:
    twins, groups = blame.stacks.twins, blame.groups
    sums: Counter[str] = Counter()
    for stack, size_bytes, _ in compress(usage, map(group.__eq__, map(groups.__getitem__, usage.stacks))):
        sums[names[twins.get(stack, 0)]] += size_bytes
    return sums
