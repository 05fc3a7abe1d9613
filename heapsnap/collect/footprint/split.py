"""Splits the surveys of a run's processes, all from one instant, into the parts of its footprint."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from heapsnap.collect.footprint.journal import Rows
from heapsnap.collect.footprint.survey import SharedMapping, Survey, Use
from heapsnap.model.footprint import FootprintParts, Keeper
from heapsnap_ext.collect import mapped_state

_MIB = 1 << 20
# How much of the heap is read for its lines. Beyond that it is sampled.
_LEAST_SCANNED_BYTES, _MOST_SCANNED_BYTES, _MOST_COPY_WINDOWS = 4 * _MIB, 64 * _MIB, 24


@dataclass(eq=False)
class Share:
    """One process's part of the footprint."""

    survey: Survey
    parts: FootprintParts = field(default_factory=FootprintParts)
    common_shared_bytes: int = 0  # see Baseline
    common_file_bytes: int = 0
    unnamed_bytes: int = 0  # unseen, and in no site
    shared_by_site: Counter[int] = field(default_factory=Counter)  # the objects that it was the first to map
    childrens_copied_bytes: int = 0
    childrens_copies: dict[tuple[int, int], bytearray] = field(default_factory=dict)
    childrens_heap_bytes: int = 0  # their share of this process's allocators' pages

    def pinned_rows(self) -> dict[Keeper, Rows]:
        """In a process that began with blocks of unknown lines, only where it has mapped anew."""
        survey = self.survey
        assert survey.blocks and survey.recording
        memory, has_all_blocks = survey.recording.memory, not survey.recording.memory.starts_late
        break_end = survey.space.word_at(memory.glibc_break)
        spans: defaultdict[Keeper, list[tuple[int, int]]] = defaultdict(list)
        for piece, amount in sorted(survey.pieces, key=lambda each: each[0].start):
            if piece.use is Use.ALLOCATOR and (has_all_blocks or piece.is_own) and amount.resident_bytes:
                keeper = Keeper.MALLOC if piece.start < break_end else Keeper.THREAD_ARENAS
                own = spans[keeper if memory.is_glibc and piece.site is None else Keeper.OTHER]
                own.append((own.pop()[0] if own and own[-1][1] == piece.start else piece.start, piece.end))
        scanned_bytes = min(max((self.parts.allocator_free_bytes or 0) // 2, _LEAST_SCANNED_BYTES), _MOST_SCANNED_BYTES)
        stride = survey.amounts[Use.ALLOCATOR].resident_bytes // scanned_bytes + 1
        scan = survey.blocks.pinned
        return {keeper: scan(own, stride, trims_tops=keeper != Keeper.OTHER) for keeper, own in spans.items()}

    def copied_rows(self) -> Rows:
        """Its blocks in the pages that its children have copied."""
        assert self.survey.blocks
        stride = sum(map(any, self.childrens_copies.values())) // _MOST_COPY_WINDOWS + 1
        return self.survey.blocks.in_copied_pages(self.childrens_copies, stride)


def split(surveys: Sequence[Survey]) -> list[Share]:
    """Parents come before their children."""
    shares = {survey: Share(survey) for survey in surveys}
    for share in reversed(shares.values()):
        _split_private(share, shares.get(share.survey.parent) if share.survey.parent else None)
    _split_shared(list(shares.values()))
    return list(shares.values())


def _split_private(share: Share, parent: Share | None) -> None:
    survey = share.survey
    amounts, memory = survey.amounts, survey.recording and survey.recording.memory
    unnamed, allocators = amounts[Use.UNNAMED], amounts[Use.ALLOCATOR]
    copied, unseen_copied_bytes = _copied_bytes(share, parent) if parent else (Counter[Use](), 0)
    live_bytes = memory.live_bytes - (survey.blocks.untouched_bytes() if survey.blocks else 0) if memory else 0
    if memory and memory.starts_late and not parent:  # all that was there is taken to be live
        live_bytes += memory.start_anonymous_bytes * allocators.share_bytes // (allocators.resident_bytes or 1)

    unseen_bytes = survey.unnamed_unseen_bytes()
    unseen_share_bytes = min(unseen_bytes, unnamed.share_bytes)
    pool_bytes = allocators.share_bytes + share.childrens_heap_bytes
    other_bytes = unnamed.share_bytes - unseen_share_bytes
    if survey.blocks or parent:  # an allocator mapped the rest before the session began
        pool_bytes, other_bytes = pool_bytes + other_bytes, 0
    heap_bytes = max(min(live_bytes, pool_bytes + other_bytes), 0)
    other_bytes -= max(heap_bytes - pool_bytes, 0)
    free_bytes = max(pool_bytes - heap_bytes, 0)
    copied_bytes = min(copied[Use.ALLOCATOR] + copied[Use.UNNAMED], free_bytes)
    free_bytes -= copied_bytes
    if parent:
        inherited_bytes = sum(each.share_bytes - each.exclusive_bytes for each in (allocators, unnamed))
        parent.childrens_heap_bytes += min(inherited_bytes, free_bytes)
        free_bytes -= min(inherited_bytes, free_bytes)
        parent.childrens_copied_bytes += copied_bytes
    if not memory:
        free_bytes, other_bytes = 0, other_bytes + free_bytes

    mapped_bytes = amounts[Use.MAPPED].share_bytes + amounts[Use.UNCOUNTED].share_bytes
    copied_mapped_bytes = min(copied[Use.MAPPED] + copied[Use.UNCOUNTED], mapped_bytes)
    share.unnamed_bytes = unseen_bytes + unseen_copied_bytes
    share.parts = FootprintParts(
        heap_bytes=heap_bytes,
        allocator_free_bytes=free_bytes,
        mapped_bytes=mapped_bytes - copied_mapped_bytes + unseen_share_bytes,
        stack_bytes=amounts[Use.STACK].share_bytes,
        copied_bytes=copied_bytes + copied_mapped_bytes,
        file_bytes=amounts[Use.FILE].share_bytes,
        other_bytes=other_bytes,
        profiler_bytes=amounts[Use.PROFILER].share_bytes,
    )


def _copied_bytes(child: Share, parent: Share) -> tuple[Counter[Use], int]:
    """With what the child has newly touched of its parent's own mappings."""
    copied: Counter[Use] = Counter()
    touched_bytes = 0
    for piece, amount in child.survey.pieces:
        if piece.is_own or piece.use in (Use.STACK, Use.FILE) or not amount.resident_bytes:
            continue
        copies = child.survey.space.copies(parent.survey.space, piece.start, piece.end, parent.childrens_copies)
        by_child_bytes = min(copies.by_child_bytes, amount.exclusive_bytes)
        shared_bytes = amount.resident_bytes - amount.exclusive_bytes
        by_parent_bytes = min(copies.by_parent_bytes, shared_bytes)
        copied[piece.use] += by_child_bytes
        copied[piece.use] += by_parent_bytes * (amount.share_bytes - amount.exclusive_bytes) // (shared_bytes or 1)
        if piece.use is Use.MAPPED:
            touched_bytes += amount.exclusive_bytes - by_child_bytes
    return copied, touched_bytes


def _split_shared(shares: list[Share]) -> None:
    mappers: dict[tuple[bytes, int], list[tuple[Share, SharedMapping]]] = {}
    sizes: Counter[Share] = Counter()
    for share in shares:
        for mapping in share.survey.shared:
            mappers.setdefault((mapping.region.path, mapping.region.inode), []).append((share, mapping))
    for group in mappers.values():
        regions = [mapping.region for _, mapping in group]
        # The processes are surveyed one by one, so a page may count too often if they are busy touching it.
        extent_bytes = max(each.offset + each.end - each.start for each in regions) - min(r.offset for r in regions)
        sum_bytes = sum(region.share_bytes for region in regions)
        size_bytes = max(min(sum_bytes, extent_bytes), *(r.resident_bytes + r.huge_shared_bytes for r in regions))
        for share, (region, _) in group:
            own_bytes = size_bytes * region.share_bytes // sum_bytes if sum_bytes else size_bytes // len(group)
            sizes[share] += own_bytes
            share.common_shared_bytes += max(own_bytes - region.exclusive_bytes, 0)
        first, (_, site) = group[0]
        if site is not None:
            first.shared_by_site[site] += size_bytes
    for share in shares:
        files = share.survey.amounts[Use.FILE]
        share.common_file_bytes = files.share_bytes - files.exclusive_bytes
        share.parts = share.parts._replace(shared_bytes=sizes[share])
    if shares:
        _add_untouched_objects(shares)


def _add_untouched_objects(shares: list[Share]) -> None:
    """One process may fill an object and hand it to another, which keeps it unread. Then it is in no one's PSS."""
    keeper = max(shares, key=_kept_object_bytes)
    missing_bytes = _kept_object_bytes(keeper) - sum(share.parts.shared_bytes or 0 for share in shares)
    if missing_bytes > 0 and (recording := keeper.survey.recording):
        keeper.parts = keeper.parts._replace(shared_bytes=(keeper.parts.shared_bytes or 0) + missing_bytes)
        for index, site in enumerate(recording.sites):
            if site.kind == mapped_state.SHARED_OBJECT:
                keeper.shared_by_site[index] = max(keeper.shared_by_site[index], site.resident_bytes)


def _kept_object_bytes(share: Share) -> int:
    """Of objects that have no name left, and so last only as long as they are held."""
    survey = share.survey
    sizes = {
        (region.inode, region.offset): region.end - region.start
        for region, _ in survey.shared
        if region.path.endswith(b" (deleted)") and not region.path.startswith(b"/SYSV")
    }
    return min(sum(sizes.values()), survey.recording.memory.shared_object_bytes) if survey.recording else 0
