"""Surveys all of a run's processes, and writes what that finds of each into the journal."""

from __future__ import annotations

from contextlib import suppress
from itertools import zip_longest
from typing import TYPE_CHECKING

from heapsnap.collect import proc
from heapsnap.collect.footprint.estimate import NOTHING, Baseline
from heapsnap.collect.footprint.figures import SHARED_KINDS, UNSEEN_KINDS
from heapsnap.collect.footprint.members import Member, recount
from heapsnap.collect.footprint.split import Share, split
from heapsnap.collect.footprint.survey import Recording, Survey, Use
from heapsnap.model.footprint import FootprintParts
from heapsnap_ext.collect import mapped_state
from heapsnap_ext.collect.state_file import DamagedStateError

if TYPE_CHECKING:
    from heapsnap.collect.footprint.journal import Journal, ProcessJournal, Rows
    from heapsnap.collect.state_folder import StateFolder

_LEAST_LINED_BYTES = 1 << 20  # less free or copied memory is not worth reading the block map for
_LARGE_FREE_SHARE = 0.1  # of a process's memory


class Surveyor:
    def __init__(self, folder: StateFolder, journal: Journal, *, is_sampled: bool, is_supervisors: bool) -> None:
        self._folder, self._journal = folder, journal
        self._is_sampled, self._is_supervisors = is_sampled, is_supervisors

    def survey(self, members: list[Member], elapsed_ns: int, *, scanned: list[Member]) -> dict[Member, Baseline]:
        """Those that it leaves out keep their baselines. The `scanned` get their pinning lines in any case."""
        surveys, baselines = self._survey_each(members)
        for member, share in zip(surveys, split([*surveys.values()]), strict=True):
            parts = share.parts
            if member.memory and not member.counts_blocks:
                pool_bytes = sum(filter(None, (parts.heap_bytes, parts.allocator_free_bytes, parts.other_bytes)))
                parts = parts._replace(heap_bytes=None, allocator_free_bytes=None, other_bytes=pool_bytes)
            baselines[member] = Baseline(parts, member.counts, share.common_shared_bytes, share.common_file_bytes)
            if recording := share.survey.recording:
                journal = self._journal.of(member.name)
                journal.baseline = baselines[member]
                self._take_in_sites(member, journal, share, recording, elapsed_ns)
                if member.counts_blocks and share.survey.blocks and not self._is_sampled:
                    self._take_in_lines(member, journal, share, is_scanned=member in scanned)
        return baselines

    def _survey_each(self, members: list[Member]) -> tuple[dict[Member, Survey], dict[Member, Baseline]]:
        """With the baselines of those that have no survey, but need a new one."""
        surveys: dict[Member, Survey] = {}
        baselines: dict[Member, Baseline] = {}
        by_pid: dict[int, Survey] = {}
        has_forks = any(member.is_forked for member in members)
        for member in members:
            parent = by_pid.get(member.parent_pid) if member.is_forked else None
            try:
                survey = self._survey_one(member, parent, has_kin=has_forks)
            except PermissionError:
                if self._is_supervisors:
                    baselines[member] = _unknown_baseline(member)
            except (OSError, DamagedStateError):  # it has just ended
                baselines[member] = Baseline(NOTHING, member.counts)
            else:
                surveys[member] = by_pid[member.pid] = survey
        # If one has gone meanwhile, its share of common pages may have counted again for those after it.
        for member in [member for member in surveys if len(surveys) > 1 and not proc.identity(member.pid)]:
            baselines[member] = Baseline(NOTHING, member.counts)
            del surveys[member]
        return surveys, baselines

    def _survey_one(self, member: Member, parent: Survey | None, *, has_kin: bool) -> Survey:
        """It brings the member's counts to the survey's instant."""
        with self._folder.opened_state(member.name) as file:
            survey = Survey(member.pid, file if member.memory else None, parent, has_kin=has_kin)
        # Yama lets only a process's ancestors read its memory, so the supervisor's survey is the better one.
        if not survey.space.shows_memory and not self._is_supervisors:
            raise PermissionError
        member.memory = survey.recording.memory if survey.recording else member.memory
        if not recount(member):
            raise ProcessLookupError
        member.counts = member.counts._replace(
            anonymous_bytes=survey.anonymous_bytes,
            shared_bytes=sum(region.resident_bytes for region, _ in survey.shared),
            mapped_bytes=survey.amounts[Use.MAPPED].resident_bytes,
        )
        return survey

    def _take_in_sites(
        self, member: Member, journal: ProcessJournal, share: Share, recording: Recording, elapsed_ns: int
    ) -> None:
        sites = recording.sites
        # The process itself sees the pages of shared memory that it has not touched.
        sizes = [
            max(share.survey.site_bytes[index], site.resident_bytes * (site.kind in SHARED_KINDS))
            for index, site in enumerate(sites)
        ]
        journal.set_site_bytes(elapsed_ns, sites, sizes)
        journal.site_peak_bytes = [*map(max, zip_longest(journal.site_peak_bytes, sizes, fillvalue=0))]
        pairs = [*zip(sites, sizes, strict=True)]
        stacks = [(site.stack, size, 0) for site, size in pairs if site.kind == mapped_state.THREAD_STACK]
        _keep_higher(journal, "thread_stacks", stacks)
        _keep_higher(journal, "shared", [(sites[site].stack, size, 1) for site, size in share.shared_by_site.items()])

        unseen = [size * (site.kind in UNSEEN_KINDS) for site, size in pairs]
        unnamed_bytes = share.unnamed_bytes if member.is_recording else 0
        if (unseen_bytes := sum(unseen) + unnamed_bytes) >= mapped_state.LEAST_UNSEEN_BYTES:
            with_unseen_bytes = recording.memory.heap_bytes + unseen_bytes
            journal.peak_with_unseen_bytes = max(journal.peak_with_unseen_bytes, with_unseen_bytes)
        if unseen_bytes > journal.peak_unseen_bytes:
            journal.site_bytes_at_unseen_peak, journal.unnamed_bytes_at_unseen_peak = unseen, unnamed_bytes
        with suppress(OSError), self._folder.opened_state(member.name) as file:
            if file is not None:
                mapped_state.write_unseen(file, sum(unseen), unnamed_bytes)

    def _take_in_lines(self, member: Member, journal: ProcessJournal, share: Share, *, is_scanned: bool) -> None:
        free_bytes = share.parts.allocator_free_bytes or 0
        is_news = abs(free_bytes - journal.scanned_free_bytes) > _LARGE_FREE_SHARE * share.parts.total_bytes
        pinned = {} if free_bytes < _LEAST_LINED_BYTES else share.pinned_rows() if is_scanned or is_news else None
        least_copied_bytes = max(1.2 * journal.scanned_copied_bytes, _LEAST_LINED_BYTES)
        copied = share.copied_rows() if share.childrens_copied_bytes > least_copied_bytes else []
        if (pinned or copied) and not proc.identity(member.pid):
            return  # it ended meanwhile, and its memory then read as zeros
        if copied:
            journal.scanned_copied_bytes = share.childrens_copied_bytes
        # The blocks stand for the whole of the pages that they lie in.
        if copied or share.childrens_copied_bytes > _total_of(journal.measures.get("copied", [])):
            copied = copied or journal.measures.get("copied", [])
            factor = share.childrens_copied_bytes / (_total_of(copied) or 1)
            journal.measures["copied"] = [(stack, int(size * factor), blocks) for stack, size, blocks in copied]
        if pinned is not None:
            journal.scanned_free_bytes = free_bytes
            journal.measures["pinned"] = [row for rows in pinned.values() for row in rows]
            for keeper, rows in pinned.items():
                if _total_of(rows) > self._journal.kept_bytes:
                    self._journal.keeper, self._journal.kept_bytes = keeper, _total_of(rows)


def _unknown_baseline(member: Member) -> Baseline:
    """By the counts alone. What a forked child began with is its parent's, and so are its files."""
    counts, is_own = member.counts, not member.is_forked
    inherited_bytes = member.memory.start_anonymous_bytes if member.memory else counts.anonymous_bytes
    other_bytes = max(counts.anonymous_bytes - inherited_bytes * member.is_forked, 0)
    parts = FootprintParts(
        shared_bytes=counts.shared_bytes * is_own, file_bytes=counts.file_bytes * is_own, other_bytes=other_bytes
    )
    return Baseline(parts, counts)


def _total_of(rows: Rows) -> int:
    return sum(row[1] for row in rows)


def _keep_higher(journal: ProcessJournal, key: str, rows: Rows) -> None:
    if _total_of(rows) >= _total_of(journal.measures.get(key, [])):
        journal.measures[key] = rows
