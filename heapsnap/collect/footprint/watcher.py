"""Follows a run's footprint: often by the kernel's counts, and by a survey of every page whenever that is worth it."""

from __future__ import annotations

import os
import threading
import time
from array import array
from contextlib import suppress
from itertools import zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING

from heapsnap.collect import proc
from heapsnap.collect.footprint.estimate import NOTHING, Baseline, estimate, first_baseline
from heapsnap.collect.footprint.figures import SHARED_KINDS, UNSEEN_KINDS, with_journal
from heapsnap.collect.footprint.journal import Journal, ProcessJournal
from heapsnap.collect.footprint.lives import Life, life_of, peaks_of
from heapsnap.collect.footprint.members import Member, Members
from heapsnap.collect.footprint.schedule import Schedule
from heapsnap.collect.footprint.split import Rows, Share, split, sum_of_parts
from heapsnap.collect.footprint.survey import Recording, Survey, Use
from heapsnap.model.footprint import Footprint, FootprintParts
from heapsnap_ext.collect import mapped_state, state_file

if TYPE_CHECKING:
    from heapsnap.collect.state_folder import Run, StateFolder
    from heapsnap.model import Process
    from heapsnap.model.stacks import StackTableBuilder
    from heapsnap_ext.collect.state_file import StateCopy

_JOURNAL_FILE = "footprint"
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_SAVING_INTERVAL_NS = 500_000_000
_LEAST_LINED_BYTES = 1 << 20  # less free or copied memory is not worth reading the block map for
_LEAST_LIFE_BYTES, _MOST_SMALL_LIVES = 16 << 20, 20_000  # a run may start processes without end
_UNKNOWN = NOTHING._replace(
    heap_bytes=None, allocator_free_bytes=None, stack_bytes=None, copied_bytes=None, profiler_bytes=None
)


class Watcher:
    """Only the supervisor's saves the run's journal; a reader's starts from that. Any thread may call it."""

    def __init__(self, folder: StateFolder, run: Run, *, is_supervisors: bool = False) -> None:
        self._folder, self._run, self._is_supervisors = folder, run, is_supervisors
        self._lock = threading.Lock()
        self._journal = Journal() if is_supervisors else Journal.load(folder.file(_JOURNAL_FILE))
        self._members = Members(folder, run)
        self._schedule = Schedule()
        self._running: dict[str, FootprintParts] = {}  # by the member's name, as are the next three
        self._baselines: dict[str, Baseline] = {}
        self._common_bytes: dict[str, int] = {}
        self._latest: dict[str, Member] = {}
        self._surveyed_faults: dict[str, int] = {}
        self._left_behind_bytes = 0  # the share that processes had of common pages, if they have ended since the survey
        self._lives: dict[str, Life] = {}
        self._saved_ns = 0
        for name, journal in self._journal.processes.items():
            self._baselines |= {name: journal.baseline} if journal.baseline else {}

    def watch(self, is_over: threading.Event) -> None:
        while not is_over.is_set() and not self._run.settings.pages_as_heap:
            with self._lock:
                with self._schedule.timing_counts():
                    members = self._read_counts()
                unexplained = self._uncounted_bytes(members), self._journal.end.other_bytes or 0
                if self._schedule.wants_survey(self._elapsed_ns(), members, *unexplained):
                    self._survey(members, with_pinned=self._schedule.is_calm)
                elif self._elapsed_ns() > self._saved_ns + _SAVING_INTERVAL_NS:
                    with self._schedule.timing_counts():
                        self._save()
            is_over.wait(self._schedule.rest_s(self._elapsed_ns()))
        is_over.wait()

    def survey_for_ending(self, name: str) -> None:
        """The process waits meanwhile."""
        with self._lock:
            is_root = name.startswith(f"{self._run.root_pid}-")
            if self._schedule.can_afford_ending(self._elapsed_ns(), len(self._folder.state_names()), is_root=is_root):
                self._survey(self._read_counts(), with_pinned=False, ending=name)

    def survey_for_reader(self) -> None:
        """For a profile of a run that is still going."""
        with self._lock:
            members = [] if self._is_supervisors or self._run.settings.pages_as_heap else self._read_counts()
            if members and self._schedule.can_afford_reading(self._elapsed_ns()):
                self._survey(members, with_pinned=True)

    def complete(
        self, name: str, process: Process, state: StateCopy, nodes: array[int], builder: StackTableBuilder
    ) -> Process:
        """Adds what was measured from outside, and takes in what the process noted as it ended."""
        with self._lock:
            journal = self._journal.processes.get(name)
            if not self._run.settings.pages_as_heap:
                self._take_in_ending(name, process, state)
            return with_journal(process, journal, state, nodes, builder) if journal else process

    def footprint(self) -> Footprint | None:
        with self._lock:
            for elapsed_ns, parts in peaks_of([*self._lives.values()], self._schedule.longest_rest_ns):
                self._journal.consider_peak(elapsed_ns, parts)
            return self._journal.footprint()

    def _elapsed_ns(self) -> int:
        return time.monotonic_ns() - self._run.started_ns

    def _save(self) -> None:
        self._saved_ns = self._elapsed_ns()
        if self._is_supervisors:
            self._journal.save(self._folder.file(_JOURNAL_FILE))

    def _journal_of(self, name: str) -> ProcessJournal:
        return self._journal.processes.setdefault(name, ProcessJournal())

    def _read_counts(self) -> list[Member]:
        elapsed_ns, members = self._elapsed_ns(), self._members.read()
        before, self._running = self._running, {}
        for member in members:
            name = member.name
            if member.has_ended:
                self._running |= {name: before[name]} if name in before else {}
                continue
            if name not in self._baselines:
                start_bytes = member.memory.start_anonymous_bytes if member.memory else member.counts.anonymous_bytes
                self._baselines[name] = first_baseline(
                    start_bytes, is_forked=member.is_forked, counts_blocks=member.counts_blocks or not member.memory
                )
            self._running[name] = estimate(self._baselines[name], member.counts, is_alone=len(members) == 1)
            self._follow_sites(member, elapsed_ns)
        for name in self._latest.keys() - self._running.keys():
            self._left_behind_bytes += self._common_bytes.pop(name, 0)
            self._surveyed_faults.pop(name, 0)
            self._baselines.pop(name, None)
        self._latest = {member.name: member for member in members}
        members = [member for member in members if not member.has_ended]
        if members:
            self._journal.add(elapsed_ns, self._total())
        return members

    def _total(self) -> FootprintParts:
        total = sum_of_parts([*self._running.values(), NOTHING._replace(other_bytes=self._left_behind_bytes)])
        most_shared_bytes = max((self._latest[name].counts.shared_bytes for name in self._running), default=0)
        return total._replace(shared_bytes=max(total.shared_bytes or 0, most_shared_bytes))

    def _uncounted_bytes(self, members: list[Member]) -> int:
        """At most what may have changed since the last survey without showing in the estimate."""
        size_bytes = self._left_behind_bytes
        for member in members if len(self._latest) > 1 else ():
            now, then = member.counts, self._baselines[member.name].counts
            size_bytes += abs(now.shared_bytes - then.shared_bytes) + abs(now.file_bytes - then.file_bytes)
            faults = member.faults - self._surveyed_faults.get(member.name, 0)
            size_bytes += max(faults * _PAGE_BYTES - max(now.anonymous_bytes - then.anonymous_bytes, 0), 0)
        return size_bytes

    def _follow_sites(self, member: Member, elapsed_ns: int) -> None:
        if all(site.kind > mapped_state.THREAD_STACK for site in member.sites):
            return
        journal = self._journal_of(member.name)
        earlier = self._latest[member.name].sites if member.name in self._latest else []
        sizes = [
            # The process has measured since, if its own figure has changed.
            site.resident_bytes if not old or site.resident_bytes != old.resident_bytes else size_bytes or 0
            for site, old, size_bytes in zip_longest(member.sites, earlier, journal.site_bytes[: len(member.sites)])
        ]
        journal.site_bytes = [min(size, site.reserved_bytes) for size, site in zip(sizes, member.sites, strict=True)]
        self._add_history(journal, member, elapsed_ns)

    def _add_history(self, journal: ProcessJournal, member: Member, elapsed_ns: int) -> None:
        sizes = [
            site.reserved_bytes if site.kind == mapped_state.THREAD_STACK else size * (site.kind < mapped_state.ARENA)
            for site, size in zip(member.sites, journal.site_bytes, strict=False)
        ]
        journal.history.add(elapsed_ns, sizes)

    def _survey(self, members: list[Member], *, with_pinned: bool, ending: str = "") -> None:
        with self._schedule.timing_survey(members):
            elapsed_ns, surveys = self._elapsed_ns(), self._survey_each(members)
            for member, share in zip(surveys, split(list(surveys.values())), strict=True):
                self._take_in_share(member, share, elapsed_ns)
                if member.counts_blocks and share.survey.blocks and not self._run.settings.sample_bytes:
                    self._take_in_lines(member, share, with_pinned=with_pinned or member.name == ending)
                if member.name == ending:
                    self._journal_of(ending).was_surveyed_at_end = True
            self._left_behind_bytes = 0
            # Those that have ended no longer have a share in the others' pages.
            self._running = {member.name: self._running[member.name] for member in members}
            self._surveyed_faults = {member.name: member.faults for member in members}
            self._journal.add(elapsed_ns, self._total(), is_surveyed=True)
            self._save()

    def _survey_each(self, members: list[Member]) -> dict[Member, Survey]:
        surveys: dict[Member, Survey] = {}
        by_pid: dict[int, Survey] = {}
        for member in members:
            try:
                survey = self._survey_one(member, by_pid.get(member.parent_pid) if member.is_forked else None)
            except PermissionError:
                self._baselines[member.name] = Baseline(_UNKNOWN, self._baselines[member.name].counts)
                self._running[member.name] = estimate(self._baselines[member.name], member.counts, is_alone=True)
                continue
            except (OSError, state_file.DamagedStateError):  # it has just ended
                continue
            surveys[member] = by_pid[member.pid] = survey
        # If one has gone meanwhile, its share of common pages may have counted again for those after it.
        for member in [member for member in surveys if len(surveys) > 1 and not proc.identity(member.pid)]:
            self._running[member.name] = NOTHING
            del surveys[member]
        return surveys

    def _survey_one(self, member: Member, parent: Survey | None) -> Survey:
        """It brings the member's counts to the survey's instant."""
        with self._folder.opened_state(member.name) as file:
            recording = Recording.read(file) if member.memory and file is not None else None
            survey = Survey(member.pid, recording, parent)
            if recording and file is not None:
                # Blocks that came or went meanwhile must not pass for free memory.
                member.memory = max(recording.memory, mapped_state.read_memory(file), key=attrgetter("live_bytes"))
                survey.recording = recording._replace(memory=member.memory)
        if not self._members.recount(member):
            raise ProcessLookupError
        member.counts = member.counts._replace(
            anonymous_bytes=survey.anonymous_bytes,
            shared_bytes=sum(region.resident_bytes for region, _ in survey.shared),
            mapped_bytes=survey.amounts[Use.MAPPED].resident_bytes,
        )
        return survey

    def _take_in_share(self, member: Member, share: Share, elapsed_ns: int) -> None:
        parts, recording = share.parts, share.survey.recording
        if recording and not member.counts_blocks:
            pool_bytes = sum(filter(None, (parts.heap_bytes, parts.allocator_free_bytes, parts.other_bytes)))
            parts = parts._replace(heap_bytes=None, allocator_free_bytes=None, other_bytes=pool_bytes)
        self._running[member.name], self._common_bytes[member.name] = parts, share.common_bytes
        self._baselines[member.name] = Baseline(parts, member.counts)
        if not recording:
            return
        journal, sites = self._journal_of(member.name), recording.sites
        journal.baseline = self._baselines[member.name]
        # The process itself sees the pages of shared memory that it has not touched.
        journal.site_bytes = sizes = [
            max(share.survey.site_bytes[index], site.resident_bytes * (site.kind in SHARED_KINDS))
            for index, site in enumerate(sites)
        ]
        journal.site_peak_bytes = [*map(max, zip_longest(journal.site_peak_bytes, sizes, fillvalue=0))]
        if any(site.kind < mapped_state.ARENA for site in sites):
            self._add_history(journal, member, elapsed_ns)
        unseen = [size * (site.kind in UNSEEN_KINDS) for site, size in zip(sites, sizes, strict=True)]
        unnamed_bytes = share.unnamed_bytes if member.counts_blocks else 0
        if (unseen_bytes := sum(unseen) + unnamed_bytes) >= mapped_state.LEAST_UNSEEN_BYTES:
            with_unseen_bytes = recording.memory.heap_bytes + unseen_bytes
            journal.peak_with_unseen_bytes = max(journal.peak_with_unseen_bytes, with_unseen_bytes)
        if unseen_bytes > journal.peak_unseen_bytes:
            journal.site_bytes_at_unseen_peak, journal.unnamed_bytes_at_unseen_peak = unseen, unnamed_bytes
        with suppress(OSError), self._folder.opened_state(member.name) as file:
            if file is not None:
                mapped_state.write_unseen(file, sum(unseen), unnamed_bytes)
        stacks = [
            (s.stack, size, 0) for s, size in zip(sites, sizes, strict=True) if s.kind == mapped_state.THREAD_STACK
        ]
        _keep_higher(journal, "thread_stacks", stacks)
        _keep_higher(journal, "shared", [(sites[site].stack, size, 1) for site, size in share.shared_by_site.items()])

    def _take_in_lines(self, member: Member, share: Share, *, with_pinned: bool) -> None:
        journal = self._journal_of(member.name)
        has_free = (share.parts.allocator_free_bytes or 0) >= _LEAST_LINED_BYTES
        pinned = {} if not has_free else share.pinned_rows() if with_pinned else None
        least_copied_bytes = max(1.05 * _total_of(journal.measures.get("copied", [])), _LEAST_LINED_BYTES)
        copied = share.copied_rows() if share.childrens_copied_bytes > least_copied_bytes else []
        if (pinned or copied) and not self._members.recount(member):
            return  # it ended meanwhile, and its memory then read as zeros
        if copied:
            journal.measures["copied"] = copied
        if pinned is not None:
            journal.measures["pinned"] = [row for rows in pinned.values() for row in rows]
            for keeper, rows in pinned.items():
                if _total_of(rows) > self._journal.kept_bytes:
                    self._journal.keeper, self._journal.kept_bytes = keeper, _total_of(rows)

    def _is_alive(self, name: str) -> bool:
        return not self._latest[name].has_ended and self._members.recount(self._latest[name])

    def _take_in_ending(self, name: str, process: Process, state: StateCopy) -> None:
        journal = self._journal.processes.get(name) or ProcessJournal()
        others = [other for other in self._running if other != name]
        life = life_of(state, journal.baseline, self._run, process.end.elapsed_ns or 0, is_alone=not others)
        if not life:
            return
        if life.peak.total_bytes >= _LEAST_LIFE_BYTES or len(self._lives) < _MOST_SMALL_LIVES:
            self._lives[name] = life
        is_last = process.pid == self._run.root_pid and life.end_ns >= self._journal.end_ns
        if is_last and not journal.was_surveyed_at_end:
            running = [self._running[other] for other in others if self._is_alive(other)]
            self._journal.add(life.end_ns, sum_of_parts([life.end, *running]))


def _total_of(rows: Rows) -> int:
    return sum(row[1] for row in rows)


def _keep_higher(journal: ProcessJournal, key: str, rows: Rows) -> None:
    if _total_of(rows) >= _total_of(journal.measures.get(key, [])):
        journal.measures[key] = rows
