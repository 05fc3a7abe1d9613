"""Sorts one process's resident pages by their use."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from heapsnap.collect import proc
from heapsnap_ext.collect import mapped_state
from heapsnap_ext.collect.address_space import AddressSpace, Region, parse_regions
from heapsnap_ext.collect.block_map import BlockMap
from heapsnap_ext.collect.mapped_state import Memory, Site

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PROFILERS_FILE = re.compile(rb"(/heapsnap-[^/]*/[^/]+/[^/]+|/libheapsnap\.so|^/memfd:heapsnap)( \(deleted\))?$")
_SHARED_MEMORY = (b"/dev/shm/", b"/dev/zero", b"/SYSV", b"/memfd:", b"/anon_hugepage", b"[anon_shmem")
_SMALL_BYTES = 128 << 10  # such a region is not worth taking apart
_HEAP_BYTES, _HUGE_PAGE_BYTES, _MOST_HEAPS = 64 << 20, 2 << 20, 1024  # a heap is aligned to either
_MOST_GUARD_BYTES = 64 << 10
_MOST_SEARCHED_PAGES = 32  # for the next of malloc's mappings, after one that is something else


class Use(Enum):
    ALLOCATOR = auto()  # live blocks and free memory
    MAPPED = auto()
    UNCOUNTED = auto()  # mapped during a pause, or by an ignored function
    UNNAMED = auto()  # anonymous, and mapped where no hook saw it
    STACK = auto()
    FILE = auto()
    PROFILER = auto()


_USES = {
    mapped_state.MAPPED: Use.MAPPED,
    mapped_state.THREAD_STACK: Use.STACK,
    mapped_state.ARENA: Use.ALLOCATOR,
    mapped_state.UNCOUNTED: Use.UNCOUNTED,
}


class Piece(NamedTuple):
    """A span with one use."""

    start: int
    end: int
    use: Use
    site: int | None = None  # the index of the process's own site that mapped it
    is_own: bool = False  # it is known to have been mapped since the session began


class Recording(NamedTuple):
    """What a process's state file says."""

    memory: Memory
    sites: list[Site]
    ranges: list[mapped_state.Range]

    @classmethod
    def read(cls, file: int) -> Recording:
        sites = mapped_state.read_sites(file)
        return cls(mapped_state.read_memory(file), sites, mapped_state.read_ranges(file, len(sites)))


@dataclass
class Amount:
    resident_bytes: int = 0
    exclusive_bytes: int = 0  # that no other process maps
    share_bytes: int = 0  # each page divided by the number of processes that map it

    def add(self, other: Amount | Region) -> None:
        self.resident_bytes += other.resident_bytes
        self.exclusive_bytes += other.exclusive_bytes
        self.share_bytes += other.share_bytes


class SharedMapping(NamedTuple):
    region: Region
    site: int | None


class Survey:
    """Raises OSError if /proc refuses. The process runs meanwhile, so its state is read both before and after."""

    def __init__(self, pid: int, state_file: int | None, parent: Survey | None = None, *, has_kin: bool = True) -> None:
        """`parent` is the survey of the process that this one is a fork of.

        Without kin, only the copy that scans for holders can share its anonymous pages, so they count in full.
        """
        earlier = None if state_file is None else Recording.read(state_file)
        folder, smaps = _read_smaps(pid)
        recording = None
        if earlier and state_file is not None:
            recording = Recording.read(state_file)
            recording = recording._replace(memory=_with_most_live(earlier.memory, recording.memory))
        self.recording, self.parent, self._has_kin = recording, parent, has_kin
        self.space = AddressSpace(folder)
        self.blocks = BlockMap(self.space, recording.memory) if recording and self.space.shows_memory else None
        self.amounts: defaultdict[Use, Amount] = defaultdict(Amount)
        self.pieces: list[tuple[Piece, Amount]] = []  # of private anonymous memory
        self.shared: list[SharedMapping] = []
        self.site_bytes: Counter[int] = Counter()  # resident
        self._claim_spans(earlier)
        regions = parse_regions(smaps)
        self.anonymous_bytes = sum(map(attrgetter("anonymous_bytes"), regions))
        self._take_in(regions)

    def unnamed_unseen_bytes(self, *, starts_late: bool = False) -> int:
        """Of the anonymous memory that was mapped where no hook saw it, what cannot be a recorded allocator's."""
        if not self.recording or not self.blocks:
            return 0
        memory, amounts = self.recording.memory, self.amounts
        unnamed_bytes = amounts[Use.UNNAMED].resident_bytes
        if starts_late or memory.starts_late or not memory.is_glibc:
            # The allocators may have arenas among it: from before the session, or by raw system calls of their own.
            allocator_bytes = amounts[Use.ALLOCATOR].resident_bytes
            own_bytes = sum(
                amount.resident_bytes for piece, amount in self.pieces if piece.is_own and piece.use is Use.ALLOCATOR
            )
            old_bytes = memory.start_anonymous_bytes + max(memory.peak_live_bytes - own_bytes, 0)
            unnamed_bytes -= max(old_bytes - (allocator_bytes - own_bytes), 0)
        if unnamed_bytes >= mapped_state.LEAST_UNSEEN_BYTES:
            unnamed_bytes = min(unnamed_bytes, self._still_unnamed_bytes())
        return unnamed_bytes if unnamed_bytes >= mapped_state.LEAST_UNSEEN_BYTES else 0

    def _still_unnamed_bytes(self) -> int:
        """A block with a mapping of its own may have been freed since the regions were listed."""
        return sum(
            min(amount.resident_bytes, self.space.pages(piece.start, piece.end).resident_bytes)
            for piece, amount in self.pieces
            if piece.use is Use.UNNAMED and not self.space.glibc_bytes_at(piece.start, piece.end)
        )

    def _claim_spans(self, earlier: Recording | None) -> None:
        """Each layer is in order, and has a say only where those before it have none."""
        mapped, self._stacks, self._shared_ranges = _sorted_ranges(self.recording)
        large = [Piece(*span, Use.ALLOCATOR, is_own=True) for span in self.blocks.large_spans()] if self.blocks else []
        self._layers = [mapped, large, _sorted_ranges(earlier)[0]]
        if self.parent:
            self._layers += [[Piece(*piece[:3]) for piece in layer] for layer in self.parent._layers]

    def _take_in(self, regions: list[Region]) -> None:
        module_starts: dict[int, int] = {}
        module_start = 0  # of the nearest file below
        for previous, region in zip([None, *regions], regions, strict=False):
            if region.inode and not region.offset and region.resident_bytes and not region.is_shared:
                module_starts[region.inode] = region.start
            module_start = module_starts.get(region.inode, module_start)
            path = region.path
            if (region.is_profilers and not region.inode) or (b"heapsnap" in path and _PROFILERS_FILE.search(path)):
                self.amounts[Use.PROFILER].add(region)
            elif region.is_shared and self._take_in_shared(region):
                pass
            elif region.inode and not path.startswith((b"/anon_hugepage", b"/dev/zero")):
                self.amounts[Use.FILE].add(region)
            elif region.resident_bytes:
                before = previous if previous and previous.end == region.start else None
                self._measure(region, [*self._pieces_of(region, before, module_start)])

    def _take_in_shared(self, region: Region) -> bool:
        known = next(_overlapping(self._shared_ranges, region.start, region.end), None)
        if known or region.path.startswith(_SHARED_MEMORY):
            self.shared.append(SharedMapping(region, known and known.site))
            if known and known.site is not None:
                self.site_bytes[known.site] += region.resident_bytes
            return True
        return False

    def _pieces_of(self, region: Region, before: Region | None, module_start: int) -> Iterator[Piece]:
        if region.path.startswith(b"[") and not region.path.startswith((b"[heap]", b"[anon:")):
            yield Piece(region.start, region.end, Use.STACK if region.path == b"[stack]" else Use.FILE)
            return
        # glibc may have unmapped a stack, and put a heap in its place.
        stacks = [
            stack
            for stack in _overlapping(self._stacks, region.start, region.end)
            if region.is_for_stacks or stack.end == region.end or abs(stack.start - region.start) <= _SMALL_BYTES
        ]
        for piece in _divide(region.start, region.end, [*self._layers, self._heaps_in(region), stacks]):
            if piece.use is not Use.UNNAMED:
                yield piece
            elif region.path == b"[heap]":
                yield from self._divide_break(piece)
            elif self._may_lack_stacks() and piece.start == region.start and _is_guard(before):
                yield piece._replace(use=Use.STACK)
            else:
                follows_file = bool(before and before.inode and piece.start == region.start)
                if follows_file and (piece.end - piece.start <= _SMALL_BYTES or not self.space.shows_memory):
                    data_end = piece.end
                else:
                    data_end = _within(piece, self.space.module_end(module_start))
                yield Piece(piece.start, data_end, Use.FILE)
                yield from self._find_mallocs(data_end, piece.end)

    def _heaps_in(self, region: Region) -> list[Piece]:
        """Those of glibc's arenas, which large blocks divide into pieces that have no header of their own."""
        heaps: list[Piece] = []
        address = region.start
        while address < region.end and region.path != b"[heap]" and len(heaps) < _MOST_HEAPS:
            size_bytes = self.space.glibc_bytes_at(address, region.end)
            heaps.append(Piece(address, address + size_bytes, Use.ALLOCATOR))
            is_next_adjacent = size_bytes and not (address + size_bytes) % _HUGE_PAGE_BYTES
            address = address + size_bytes if is_next_adjacent else (address // _HEAP_BYTES + 1) * _HEAP_BYTES
            address = max(address, heaps[-1].end)
        return [heap for heap in heaps if heap.start < heap.end]

    def _may_lack_stacks(self) -> bool:
        return not self._stacks or bool(self.parent)

    def _divide_break(self, piece: Piece) -> Iterator[Piece]:
        """glibc knows how far it has moved the break. The rest was taken by raw system calls."""
        memory = self.recording and self.recording.memory
        if not memory or not memory.is_glibc:
            yield piece
            return
        end = _within(piece, -(-self.space.word_at(memory.glibc_break) // _PAGE_BYTES) * _PAGE_BYTES or piece.end)
        first = min(_within(piece, memory.first_break), end)
        yield Piece(piece.start, first, Use.ALLOCATOR)
        yield Piece(first, end, Use.ALLOCATOR, is_own=True)
        yield Piece(end, piece.end, Use.UNNAMED)

    def _find_mallocs(self, start: int, end: int) -> Iterator[Piece]:
        address = start
        while address < min(end, start + _MOST_SEARCHED_PAGES * _PAGE_BYTES):
            if size_bytes := self.space.glibc_bytes_at(address, end):
                yield Piece(start, address, Use.UNNAMED)
                yield Piece(address, address + size_bytes, Use.ALLOCATOR)
                start = address + size_bytes
            address += size_bytes or _PAGE_BYTES
        yield Piece(start, end, Use.UNNAMED)

    def _measure(self, region: Region, pieces: list[Piece]) -> None:
        """The largest piece gets what the others leave, so the sum is the kernel's own."""
        pieces = sorted((piece for piece in pieces if piece.start < piece.end), key=lambda each: each.end - each.start)
        exclusive_left, shared_left = region.exclusive_bytes, region.resident_bytes - region.exclusive_bytes
        share = (region.share_bytes - region.exclusive_bytes) / (shared_left or 1) if self._has_kin else 1
        for piece in pieces:
            exclusive_bytes, shared_bytes = exclusive_left, shared_left
            if piece is not pieces[-1]:
                pages = self._pages_of(piece, region)
                exclusive_bytes = min(pages.exclusive_bytes, exclusive_left)
                shared_bytes = min(pages.resident_bytes - pages.exclusive_bytes, shared_left)
            exclusive_left -= exclusive_bytes
            shared_left -= shared_bytes
            amount = Amount(
                exclusive_bytes + shared_bytes, exclusive_bytes, exclusive_bytes + int(shared_bytes * share)
            )
            self.amounts[piece.use].add(amount)
            self.pieces.append((piece, amount))
            if piece.site is not None:
                self.site_bytes[piece.site] += amount.resident_bytes

    def _pages_of(self, piece: Piece, region: Region) -> Amount:
        size_bytes, region_bytes = piece.end - piece.start, region.end - region.start
        if self.space.shows_pages and region.exclusive_bytes < region_bytes:
            return Amount(*self.space.pages(piece.start, piece.end))
        return Amount(*(each * size_bytes // region_bytes for each in (region.resident_bytes, region.exclusive_bytes)))


def _with_most_live(before: Memory, after: Memory) -> Memory:
    """Blocks that came or went between the two must not pass for free memory."""
    highest_bytes = after.peak_live_bytes * (after.peak_live_bytes > before.peak_live_bytes)
    return after._replace(live_bytes=max(before.live_bytes, after.live_bytes, highest_bytes))


def _sorted_ranges(recording: Recording | None) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """Those of private memory, of threads' stacks and of shared memory."""
    private: list[Piece] = []
    stacks: list[Piece] = []
    shared: list[Piece] = []
    sites = recording.sites if recording else []
    for start, end, site in recording.ranges if recording else ():
        use = _USES.get(sites[site].kind)
        layer = shared if use is None else stacks if use is Use.STACK else private
        layer.append(Piece(start, end, use or Use.MAPPED, site, is_own=True))
    return private, stacks, shared


def _read_smaps(pid: int) -> tuple[str, bytes]:
    """With the folder that has it: a main thread that has ended shows no memory."""
    for folder in _folders_of(pid):
        with open(f"{folder}/smaps", "rb", buffering=0) as file:
            if smaps := file.read():
                return folder, smaps
    raise ProcessLookupError


def _folders_of(pid: int) -> Iterator[str]:
    yield f"/proc/{pid}"
    yield from (f"/proc/{pid}/task/{thread}" for thread in proc.thread_ids(pid)[1:2])


def _is_guard(region: Region | None) -> bool:
    return bool(
        region and not region.is_accessible and not region.inode and region.end - region.start <= _MOST_GUARD_BYTES
    )


def _within(piece: Piece, address: int) -> int:
    return min(max(address, piece.start), piece.end)


def _overlapping(layer: Sequence[Piece], start: int, end: int) -> Iterator[Piece]:
    for index in range(bisect_right(layer, start, key=attrgetter("end")), len(layer)):
        if layer[index].start >= end:
            return
        yield layer[index]


def _divide(start: int, end: int, layers: Sequence[Sequence[Piece]]) -> Iterator[Piece]:
    if start >= end:
        return
    if not layers:
        yield Piece(start, end, Use.UNNAMED)
        return
    for piece in _overlapping(layers[0], start, end):
        yield from _divide(start, piece.start, layers[1:])
        yield piece._replace(start=max(start, piece.start), end=min(end, piece.end))
        start = piece.end
    yield from _divide(start, end, layers[1:])
