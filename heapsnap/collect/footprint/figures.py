"""Gives a Process its figures on mapped memory: those that it measured itself, and those from outside."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

from heapsnap.model import Frame, FrameKind, MappedSite, Process, StackTable, Usage
from heapsnap.model.footprint import MappedReading
from heapsnap.model.process import sum_by_stack
from heapsnap_ext.collect import mapped_state
from heapsnap_ext.collect.mapped_state import LEAST_UNSEEN_BYTES, Site
from heapsnap_ext.collect.state_file import DamagedStateError

if TYPE_CHECKING:
    from heapsnap.collect.footprint.journal import ProcessJournal
    from heapsnap.model.stacks import StackTableBuilder
    from heapsnap_ext.collect.state_file import StateCopy

# As in GC_malloc, runtime.mallocgc, Heap::AllocateRaw and PageAllocator::Reserve.
_ALLOCATOR_FUNCTION = (
    r"^[^(]*?(((m|c|re|_|::)alloc(x|gc|ate)?(_[a-z_]+)?|memalign|operator new(\[])?)(\(|$)|::Allocate|Allocator::)"
)
_MOST_FRAMES_BETWEEN = 8  # two such functions of one allocator
UNNAMED_FRAME = Frame("<raw system calls>", kind=FrameKind.MARKER)
UNSEEN_KINDS = (mapped_state.MAPPED, mapped_state.MAPPED_SHARED)
SHARED_KINDS = (mapped_state.MAPPED_SHARED, mapped_state.SHARED_OBJECT)


def with_own_mappings(process: Process, state: StateCopy, known_nodes: array[int]) -> Process:
    memory, sites = mapped_state.memory_of(state), mapped_state.sites_of(state)
    nodes = _site_nodes(sites, known_nodes, process.end.stacks)
    unseen = [site for site in sites if site.kind in UNSEEN_KINDS]
    mapped = sum_by_stack(
        MappedSite(
            nodes[site.stack],
            site.peak_reserved_bytes,
            site.peak_resident_bytes,
            site.reserved_bytes,
            site.resident_bytes,
        )
        for site in unseen
    )
    lines = _usage(((site.stack, site.at_unseen_peak_bytes, 1) for site in unseen), nodes)
    if memory.unnamed_bytes and memory.unseen_bytes + memory.unnamed_bytes > lines.total_bytes:
        lines = _usage(((site.stack, site.resident_bytes, 1) for site in unseen), nodes)
        lines += Usage.from_rows([(0, memory.unnamed_bytes, 0)])
    measures = {
        "unseen": lines if lines.total_bytes >= LEAST_UNSEEN_BYTES else Usage(),
        "shared": _usage(((s.stack, s.peak_resident_bytes, 1) for s in sites if s.kind in SHARED_KINDS), nodes),
    }
    return replace(
        process,
        mapped=mapped,
        peak_unseen_bytes=measures["unseen"].total_bytes,
        highest_with_unseen_bytes=memory.peak_with_unseen_bytes,
        measures={**process.measures, **measures},
    )


def with_journal(
    process: Process, journal: ProcessJournal, state: StateCopy, known_nodes: array[int], builder: StackTableBuilder
) -> Process:
    """After `with_own_mappings`."""
    sites, has_noted_end = mapped_state.sites_of(state), any(mapped_state.memory_of(state).end)
    nodes, measures = _site_nodes(sites, known_nodes, builder.table), dict(process.measures)
    for key, rows in journal.measures.items():  # read from a running process, so they may name any stack
        measures[key] = _usage((row for row in rows if row[0] < len(known_nodes)), known_nodes)
    if journal.peak_unseen_bytes >= max(0.99 * process.peak_unseen_bytes, LEAST_UNSEEN_BYTES):
        sizes = zip(sites, journal.site_bytes_at_unseen_peak, strict=False)
        measures["unseen"] = _usage(((site.stack, size_bytes, 1) for site, size_bytes in sizes), nodes)
        if unnamed_bytes := journal.unnamed_bytes_at_unseen_peak:
            measures["unseen"] += Usage.from_rows([(builder.add([UNNAMED_FRAME]), unnamed_bytes, 0)])
        process = replace(process, peak_unseen_bytes=max(journal.peak_unseen_bytes, process.peak_unseen_bytes))
    mapped = [
        MappedSite(
            nodes[site.stack],
            site.peak_reserved_bytes,
            max(site.peak_resident_bytes, peak_bytes),
            site.reserved_bytes,
            site.resident_bytes if has_noted_end or not peak_bytes else min(latest_bytes, site.reserved_bytes),
        )
        for site, peak_bytes, latest_bytes in zip(
            sites, _padded(journal.site_peak_bytes, sites), _padded(journal.site_bytes, sites), strict=True
        )
        if site.kind in UNSEEN_KINDS
    ]
    return replace(
        process,
        mapped=sum_by_stack(mapped),
        mapped_history=tuple(_history(journal, sites, nodes)),
        highest_with_unseen_bytes=max(process.highest_with_unseen_bytes, journal.peak_with_unseen_bytes),
        measures=measures,
    )


def _history(journal: ProcessJournal, sites: Sequence[Site], nodes: Mapping[int, int]) -> Iterator[MappedReading]:
    factors = [
        latest_bytes / (site.reserved_bytes or 1) if site.kind == mapped_state.THREAD_STACK else 1
        for site, latest_bytes in zip(sites, _padded(journal.site_bytes, sites), strict=True)
    ]
    readings = [
        (elapsed_ns, [int(size * factor) for size, factor in zip(sizes, factors, strict=False)])
        for elapsed_ns, sizes in journal.history.readings
    ]
    if max((sum(sizes) for _, sizes in readings), default=0) < LEAST_UNSEEN_BYTES:
        return
    before: list[int] = []
    for elapsed_ns, sizes in readings:
        changes = zip(sites, zip_longest(sizes, before, fillvalue=0), strict=False)
        yield MappedReading(elapsed_ns, _usage(((site.stack, now - then, 0) for site, (now, then) in changes), nodes))
        before = sizes


def _padded(sizes: list[int], sites: Sequence[Site]) -> list[int]:
    return (sizes + [0] * len(sites))[: len(sites)]


def _usage(rows: Iterable[Sequence[int]], nodes: Mapping[int, int] | array[int]) -> Usage:
    return Usage.from_rows((nodes[stack], size_bytes, count) for stack, size_bytes, count in rows if size_bytes)


def _site_nodes(sites: Sequence[Site], nodes: array[int], stacks: StackTable) -> dict[int, int]:
    if any(site.stack >= len(nodes) for site in sites):
        raise DamagedStateError
    return {site.stack: _past_allocator(nodes[site.stack], stacks) for site in sites}


def _past_allocator(node: int, stacks: StackTable) -> int:
    """The caller of an allocator whose blocks are not seen, where its functions have names."""
    found, module, between = node, stacks.frames[stacks.frame_ids[node]].module if node else "", 0
    while module and node and between <= _MOST_FRAMES_BETWEEN:
        frame, node = stacks.frames[stacks.frame_ids[node]], stacks.parents[node]
        if frame.module != module:
            break
        between += 1
        if node and re.search(_ALLOCATOR_FUNCTION, frame.function):
            found, between = node, 0
    return found
