"""The running processes of a run, and what the kernel's counts say of each just now."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from heapsnap.collect import proc
from heapsnap.collect.footprint.estimate import Counts
from heapsnap.collect.footprint.figures import SHARED_KINDS
from heapsnap.collect.liveness import Liveness
from heapsnap.collect.state_folder import Run, StateFolder
from heapsnap_ext.collect import mapped_state, state_file
from heapsnap_ext.collect.mapped_state import Memory, Resident, Site

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_EXIT_SIGNAL = 35  # among the stat fields


@dataclass(eq=False)
class Member:
    name: str  # of its state file; for a process that is not recorded, its pid
    pid: int
    parent_pid: int
    is_forked: bool
    memory: Memory | None = None
    sites: list[Site] = field(default_factory=list)
    state_bytes: int = 0
    has_ended: bool = False  # it has noted its end, and what it does from then on does not count
    is_recording: bool = False
    counts_blocks: bool = False  # all of them, so the rest of the allocators' memory is free
    counts: Counts = field(default_factory=Counts)
    faults: int = 0

    @property
    def shared_object_bytes(self) -> int:
        return self.memory.shared_object_bytes if self.memory else 0


def counts_all_blocks(header: state_file.Header, run: Run) -> bool:
    """tracemalloc keeps its own tables in blocks that are not counted."""
    has_gaps = header["lost_blocks"] or header["flags"] & state_file.TRACEMALLOC or run.settings.ignore_fns
    return run.settings.heap and not has_gaps


def counts_of(resident: Resident, memory: Memory | None, sites: list[Site], state_bytes: int) -> Counts:
    """The state file may be in shared memory too."""
    if not memory:
        return Counts(*resident[:3])
    own_bytes = sum(site.reserved_bytes for site in sites if site.kind in SHARED_KINDS)
    return Counts(
        resident.anonymous_bytes,
        resident.file_bytes,
        max(min(resident.shared_bytes, own_bytes), resident.shared_bytes - state_bytes),
        memory.live_bytes,
        memory.peak_live_bytes,
        sum(site.resident_bytes for site in sites if site.kind == mapped_state.MAPPED),
    )


class Members:
    def __init__(self, folder: StateFolder, run: Run) -> None:
        self._folder, self._run = folder, run
        self._liveness = Liveness(run)
        self._parents: dict[int, int] = {}  # of every process on the machine, or 0 if it is older than the run
        self._last_pid = b""
        self._sighted: set[int] = set()

    def read(self) -> list[Member]:
        """Parents first."""
        names = self._folder.state_names()
        self._liveness.keep_only(names)
        started = sorted(filter(None, map(self._recorded, names)), key=lambda each: each[0])
        members = [member for _, member in started]
        members += self._unrecorded(members) if self._run.settings.trace_children else ()
        return [member for member in members if recount(member)]

    def _recorded(self, name: str) -> tuple[int, Member] | None:
        with suppress(state_file.DamagedStateError), self._folder.opened_state(name) as file:
            header = None if file is None else state_file.read_header(file)
            if file is None or not header or not self._liveness.is_running(name, file, header):
                return None
            return header["start_ns"], Member(
                name,
                self._liveness.pid_of(name, header),
                header["parent_pid"],
                is_forked=bool(header["flags"] & state_file.FORKED),
                memory=(memory := mapped_state.read_memory(file)),
                sites=mapped_state.read_sites(file) if header["range_count"] else [],
                state_bytes=os.fstat(file).st_blocks * 512,
                has_ended=memory.has_ended,
                counts_blocks=counts_all_blocks(header, self._run) and not header["stop_reason"],
                is_recording=not header["stop_reason"],
            )
        return None

    def _unrecorded(self, recorded: list[Member]) -> Iterator[Member]:
        """Static programs, and forked children that have not allocated.

        Each must be met twice, since a child of vfork has its parent's very memory for a moment.
        The children that heapsnap starts to scan for holders are left out. They have no exit signal.
        """
        self._list_processes()
        known = {member.pid for member in recorded}
        parents = {member.pid for member in recorded if not member.has_ended} | {self._run.root_pid} - known
        sighted, self._sighted = self._sighted, set()
        for pid, parent_pid in self._parents.items():
            if pid not in known and (parent_pid in parents or pid in parents):
                parents.add(pid)
                self._sighted.add(pid)
                if pid in sighted and (fields := _stat_fields(pid)) and fields[_EXIT_SIGNAL] != b"0":
                    yield Member(str(pid), pid, parent_pid, is_forked=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC))

    def _list_processes(self) -> None:
        last_pid = proc.read("/proc/loadavg").rpartition(b" ")[2]
        if last_pid == self._last_pid:
            return
        oldest_pid = 0 if self._last_pid or int(last_pid or 0) < self._run.root_pid else self._run.root_pid
        self._last_pid, known = last_pid, self._parents
        self._parents = {
            pid: known[pid] if pid in known else 0 if pid < oldest_pid else int((_stat_fields(pid) or [b"", b"0"])[1])
            for pid in map(int, filter(str.isdecimal, os.listdir("/proc")))
        }


def recount(member: Member) -> bool:
    """Reads its counts anew. False if the process has no memory left."""
    sizes = proc.status_fields(member.pid, b"RssAnon", b"RssFile", b"RssShmem", b"VmHWM")
    if not sizes[0] and (others := proc.thread_ids(member.pid)[1:]):  # the main thread has ended
        sizes = proc.status_fields(others[0], b"RssAnon", b"RssFile", b"RssShmem", b"VmHWM")
    resident = Resident(*(int(size or 0) << 10 for size in sizes))
    member.counts = counts_of(resident, member.memory, member.sites, member.state_bytes)
    if member.is_forked and (fields := _stat_fields(member.pid)):
        member.faults = int(fields[7])
    return any(resident)


def _stat_fields(pid: int) -> list[bytes]:
    """From the state on; see proc_pid_stat(5)."""
    return proc.read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
