"""Finds the process that writes a state file, and tells whether it still does.

A process locks its file, and its mappings keep that lock until it exits or execs. Where they do not, as on overlayfs
and on file systems without locks, /proc has to say.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from heapsnap.collect import proc
from heapsnap.collect.state_folder import Run, is_locked
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:
    from heapsnap_ext.collect.state_file import Header

_START_SLACK_NS = 1_000_000_000  # the program is forked a little before the run's clock starts
_FAILING_EXEC_NS = 2_000_000_000  # an exec that fails takes its note back within this time


class Liveness:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._found: dict[str, proc.Identity | None] = {}  # by the state file's name
        self._own_pids: dict[int, int] = {}  # what each process on the machine takes its pid to be

    def pid_of(self, name: str, header: Header) -> int:
        """In this PID namespace. 0 if the process was gone, or out of sight, when it was first sought."""
        if name not in self._found:
            self._found[name] = self._find(name, header)
        return found.pid if (found := self._found[name]) else 0

    def is_running(self, name: str, file: int, header: Header) -> bool:
        if self._run.mappings_keep_locks:
            return is_locked(file)
        now, found = proc.identity(self.pid_of(name, header)), self._found[name]
        if not now or not found or now.start_ticks != found.start_ticks:
            return False
        has_noted_exec = header["ending"] == state_file.EXECED
        if now == found and not has_noted_exec:
            return True
        has_file = proc.maps_file(now.pid, name)
        if has_file is None:
            return not has_noted_exec or time.monotonic_ns() - header["end_ns"] < _FAILING_EXEC_NS
        self._found[name] = now if has_file else None
        return has_file

    def keep_only(self, names: Iterable[str]) -> None:
        self._found = {name: self._found[name] for name in names if name in self._found}

    def _find(self, name: str, header: Header) -> proc.Identity | None:
        likely = None
        for candidate in filter(None, map(proc.identity, self._candidates(header["pid"]))):
            if has_file := proc.maps_file(candidate.pid, name):
                return candidate
            # Only its own user may read a process's mappings, and not even that one if it guards its secrets.
            if has_file is None and self._run.started_ns - _START_SLACK_NS < candidate.start_ns <= header["start_ns"]:
                likely = likely or candidate
        return likely

    def _candidates(self, own_pid: int) -> Iterator[int]:
        """A process in a PID namespace of its own knows itself by another pid."""
        yield own_pid
        pids = proc.pids()
        self._own_pids = {pid: self._own_pids.get(pid) or proc.own_pid(pid) for pid in pids}
        yield from (pid for pid in pids if self._own_pids[pid] == own_pid != pid)
