"""Follows a run's footprint: often by the kernel's counts, and by a survey of every page whenever that is worth it."""

from __future__ import annotations

import os
import threading
import time
from array import array
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

from heapsnap.collect.footprint.estimate import NOTHING, Baseline, estimate, first_baseline, sum_of_parts
from heapsnap.collect.footprint.figures import with_journal
from heapsnap.collect.footprint.journal import Journal, ProcessJournal
from heapsnap.collect.footprint.lives import Life, life_of, peaks_of
from heapsnap.collect.footprint.members import Member, Members, recount
from heapsnap.collect.footprint.schedule import Schedule
from heapsnap.model import Usage
from heapsnap_ext.collect import mapped_state

if TYPE_CHECKING:
    from heapsnap.collect.state_folder import Run, StateFolder
    from heapsnap.model import Process
    from heapsnap.model.footprint import Footprint, FootprintParts
    from heapsnap.model.stacks import StackTableBuilder
    from heapsnap_ext.collect.state_file import StateCopy

_JOURNAL_FILE = "footprint"
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_SAVING_INTERVAL_NS = 500_000_000
_LINGERING_NS = 300_000_000  # helpers that outlive the program by less than this do not make its end
_LEAST_LIFE_BYTES, _MOST_SMALL_LIVES = 16 << 20, 20_000  # a run may start processes without end


class _Followed:
    """A process that was running at the latest reading."""

    def __init__(self, member: Member, baseline: Baseline) -> None:
        self.member = member  # as last read
        self.surveyed: Member | None = None  # as read for the last survey
        self.baseline = baseline
        self.parts = NOTHING


class Watcher:
    """Only the supervisor's saves the run's journal; a reader's starts from that. Any thread may call it."""

    def __init__(self, folder: StateFolder, run: Run, *, is_supervisors: bool = False) -> None:
        self._folder, self._run, self._is_supervisors = folder, run, is_supervisors
        self._is_wanted = not run.settings.pages_as_heap
        self._lock = threading.Lock()
        self._journal = Journal() if is_supervisors else Journal.load(folder.file(_JOURNAL_FILE))
        self._members = Members(folder, run)
        self._schedule = Schedule()
        self._followed: dict[str, _Followed] = {}  # by the member's name
        self._lives: dict[str, Life] = {}
        self._left_shared_bytes = self._left_file_bytes = 0  # common pages of those that have ended since the survey
        self._saved_ns, self._program_seen_ns = 0, -_LINGERING_NS

    def watch(self, is_over: threading.Event) -> None:
        while self._is_wanted and not is_over.is_set():
            with self._lock:
                with self._schedule.timing_counts():
                    members = self._read_counts()
                unexplained = self._uncounted_bytes(), self._journal.end.other_bytes or 0
                if self._schedule.wants_survey(self._elapsed_ns(), members, *unexplained):
                    self._survey(members, scanned=members if self._schedule.is_calm else [])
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
                members = self._read_counts()
                is_whole = self._survey(members, scanned=[member for member in members if member.name == name])
                self._journal.of(name).was_surveyed_at_end = is_whole

    def survey_for_reader(self) -> None:
        """For a profile of a run that is still going."""
        with self._lock:
            members = self._read_counts() if self._is_wanted and not self._is_supervisors else []
            if members and self._schedule.can_afford_reading(self._elapsed_ns()):
                self._survey(members, scanned=members)

    def complete(
        self, name: str, process: Process, state: StateCopy, nodes: array[int], builder: StackTableBuilder
    ) -> Process:
        """Adds what was measured from outside, and takes in what the process noted as it ended."""
        with self._lock:
            life = self._take_in_ending(name, process, state)
            if life and life.is_explained and not self._run.settings.sample_bytes:
                nothing = dict.fromkeys(("pinned", "copied", "thread_stacks"), Usage())
                process = replace(process, measures={**nothing, **process.measures})
            journal = self._journal.processes.get(name)
            return with_journal(process, journal, state, nodes, builder) if journal else process

    def footprint(self) -> Footprint | None:
        with self._lock:
            for elapsed_ns, parts in peaks_of([*self._lives.values()], self._schedule.longest_rest_ns):
                self._journal.consider_peak(elapsed_ns, parts, knows_profiler=True)
            return self._journal.footprint()

    def _elapsed_ns(self) -> int:
        return time.monotonic_ns() - self._run.started_ns

    def _save(self) -> None:
        self._saved_ns = self._elapsed_ns()
        if self._is_supervisors:
            self._journal.save(self._folder.file(_JOURNAL_FILE))

    def _read_counts(self) -> list[Member]:
        """Returns those that have not noted their end. The others keep their last parts until they are gone."""
        elapsed_ns, members = self._elapsed_ns(), self._members.read()
        gone, self._followed = self._followed, {}
        for member in members:
            followed = gone.pop(member.name, None) or _Followed(member, self._first_baseline(member))
            if not member.has_ended:
                followed.parts = estimate(followed.baseline, member.counts, is_alone=len(members) == 1)
                self._follow_sites(member, followed.member, elapsed_ns)
            followed.member, self._followed[member.name] = member, followed
        for followed in gone.values():
            self._left_shared_bytes += followed.baseline.common_shared_bytes
            self._left_file_bytes += followed.baseline.common_file_bytes
        members = [member for member in members if not member.has_ended]
        if any(member.pid == self._run.root_pid for member in members):
            self._program_seen_ns = elapsed_ns
        elif elapsed_ns < self._program_seen_ns + _LINGERING_NS:
            return []
        if members:
            self._journal.add(elapsed_ns, self._total())
        return members

    def _first_baseline(self, member: Member) -> Baseline:
        if (journal := self._journal.processes.get(member.name)) and journal.baseline:
            return journal.baseline
        if not member.memory:
            return first_baseline(member.counts.anonymous_bytes, is_forked=member.is_forked, counts_blocks=True)
        self._journal.starts_empty &= member.is_forked or not member.memory.starts_late
        start_bytes = member.memory.start_anonymous_bytes
        return first_baseline(start_bytes, is_forked=member.is_forked, counts_blocks=member.counts_blocks)

    def _total(self) -> FootprintParts:
        total = sum_of_parts(each.parts for each in self._followed.values())
        counts = [each.member.counts for each in self._followed.values()]
        shared, files = [each.shared_bytes for each in counts], [each.file_bytes for each in counts]
        shared_bytes, file_bytes = total.shared_bytes or 0, total.file_bytes or 0
        # What ended processes left behind counts only as far as the others have that much.
        return total._replace(
            shared_bytes=max(shared_bytes, min(shared_bytes + self._left_shared_bytes, sum(shared)), *shared),
            file_bytes=max(file_bytes, min(file_bytes + self._left_file_bytes, sum(files))),
        )

    def _uncounted_bytes(self) -> int:
        """At most what may have changed since the last survey without showing in the estimate."""
        size_bytes = self._left_shared_bytes + self._left_file_bytes
        for followed in self._followed.values():
            member, old = followed.member, followed.surveyed
            size_bytes += abs(member.shared_object_bytes - (old.shared_object_bytes if old else 0))
            if len(self._followed) > 1:
                now, then = member.counts, followed.baseline.counts
                size_bytes += abs(now.shared_bytes - then.shared_bytes) + abs(now.file_bytes - then.file_bytes)
                faulted_bytes = (member.faults - (old.faults if old else 0)) * _PAGE_BYTES
                size_bytes += max(faulted_bytes - max(now.anonymous_bytes - then.anonymous_bytes, 0), 0)
        return size_bytes

    def _follow_sites(self, member: Member, earlier: Member, elapsed_ns: int) -> None:
        if all(site.kind > mapped_state.THREAD_STACK for site in member.sites):
            return
        journal, count = self._journal.of(member.name), len(member.sites)
        sizes = [
            # A survey's figure stands until the process has measured anew.
            size_bytes if old and size_bytes and site.resident_bytes == old.resident_bytes else site.resident_bytes
            for site, old, size_bytes in zip_longest(member.sites, earlier.sites[:count], journal.site_bytes[:count])
        ]
        journal.set_site_bytes(elapsed_ns, member.sites, sizes)

    def _survey(self, members: list[Member], *, scanned: list[Member]) -> bool:
        """False if a process has gone meanwhile, which leaves no fair picture of this instant."""
        from heapsnap.collect.footprint.surveyor import Surveyor

        is_sampled, elapsed_ns = bool(self._run.settings.sample_bytes), self._elapsed_ns()
        surveyor = Surveyor(self._folder, self._journal, is_sampled=is_sampled, is_supervisors=self._is_supervisors)
        with self._schedule.timing_survey(members):
            baselines = surveyor.survey(members, elapsed_ns, scanned=scanned)
            for member, baseline in baselines.items():
                followed = self._followed[member.name]
                followed.baseline, followed.parts, followed.surveyed = baseline, baseline.parts, member
            is_whole = bool(baselines) and all(baseline.parts != NOTHING for baseline in baselines.values())
            if baselines:
                for followed in self._followed.values():
                    if followed.member.has_ended:  # what it still has of common pages, the others may have too
                        followed.baseline, followed.parts = Baseline(), NOTHING
                self._left_shared_bytes = self._left_file_bytes = 0
                note = self._journal.add if is_whole else self._journal.consider_peak
                note(elapsed_ns, self._total(), is_surveyed=True)
            self._save()
        return is_whole

    def _take_in_ending(self, name: str, process: Process, state: StateCopy) -> Life | None:
        journal = self._journal.processes.get(name) or ProcessJournal()
        others = [followed for other, followed in self._followed.items() if other != name]
        end_ns = process.end.elapsed_ns or 0
        if not (life := life_of(state, journal.baseline, self._run, end_ns, is_alone=not others)):
            return None
        if life.peak.total_bytes >= _LEAST_LIFE_BYTES or len(self._lives) < _MOST_SMALL_LIVES:
            self._lives[name] = life
        is_last = process.pid == self._run.root_pid and end_ns >= self._journal.end_ns
        if is_last and not journal.was_surveyed_at_end:
            running = [each.parts for each in others if not each.member.has_ended and recount(each.member)]
            self._journal.add(end_ns, sum_of_parts([life.end, *running]))
        return life
