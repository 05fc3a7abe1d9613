"""Supervises the recording of processes that heapsnap did not start."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from heapsnap.collect import proc
from heapsnap.collect.liveness import Liveness
from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.settings import Settings
from heapsnap.collect.state_folder import StateFolder, describe_run
from heapsnap.errors import HeapsnapError
from heapsnap.run.attach.injection import Planner, start_recording, stop_recording
from heapsnap.run.attach.target import RefusalError, Target, opened_target
from heapsnap.run.chores import Chores
from heapsnap.run.live_run import is_being_recorded
from heapsnap.run.live_scans import check_can_scan, scan_living
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:
    from heapsnap.model import Profile

_ENDING_SIGNALS = frozenset((signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT))
_POLL_S, _CHILD_PATIENCE_S, _MOST_REFUSALS_NAMED = 0.1, 2, 3
_SWITCH_INTERVAL_S = 0.0001  # a borrowed thread stands still while the answer to its question waits for the GIL


class Attachment:
    """From `start` on, the signals that end it stay blocked, so that none can cost the profile.

    So does that of Ctrl-Z, as the process would take a stopped supervisor for a dead one.
    """

    def __init__(self, settings: Settings, pid: int, options: Sequence[str]) -> None:
        self._settings, self._pid, self._options = settings, pid, tuple(options)
        self._state_names: dict[int, str] = {}  # of the processes that are being recorded
        self._newcomers: set[proc.Identity] = set()
        self._refusals: dict[proc.Identity, str] = {}
        self._planner = Planner()
        self.warnings: list[str] = []

    def start(self, choose_output: Callable[[int], str]) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            self._start(choose_output)
        except ProcessLookupError:
            raise RefusalError(f"Process {self._pid} ended, or ran another program, just now.") from None

    def _start(self, choose_output: Callable[[int], str]) -> None:
        with opened_target(self._pid) as target:
            _refuse_if_recorded(target)
            output = choose_output(self._pid)
            signal.pthread_sigmask(signal.SIG_BLOCK, {*_ENDING_SIGNALS, signal.SIGTSTP})
            self.folder = StateFolder.create()
            try:
                command = os.fsdecode(proc.read(f"/proc/{self._pid}/cmdline").rstrip(b"\0")).split("\0")
                root_pid = proc.own_pid(self._pid)
                self.run = describe_run(self.folder, self._settings, command, self._options, root_pid, output)
                self.folder.begin(self.run)
                self._liveness = Liveness(self.run)
                self.chores = Chores(self.folder, self.run, KillCounter(), self._planner.answer)
                self._state_names[self._pid] = start_recording(target, self.folder, self._planner)
            except BaseException:
                self.folder.remove()
                raise
        self._newcomers = set(self._unrecorded_descendants())
        self._attach_to_descendants()
        self.chores.start_collecting()

    def wait(self, duration_s: float) -> None:
        """Until the time is up, a signal comes or the process ends. Then every process is let go."""
        deadline_s = time.monotonic() + duration_s
        while (left_s := deadline_s - time.monotonic()) > 0 and not signal.sigtimedwait(
            _ENDING_SIGNALS, min(left_s, _POLL_S)
        ):
            self._state_names = {pid: name for pid, name in self._state_names.items() if self._is_running(name)}
            if self._pid not in self._state_names:
                break
            self._attach_to_descendants()
        self._let_go()

    def _let_go(self) -> None:
        self.chores.stop()
        self._collector = self.chores.finish()
        self._collector.keep_up(lambda: False)  # the files of a container are in reach while its processes live
        self._scan_for_holders()
        for pid in filter(lambda pid: self._is_running(self._state_names[pid]), self._state_names):
            try:
                with suppress(ProcessLookupError), opened_target(pid) as target:
                    stop_recording(target)
            except RefusalError as error:
                if proc.identity(pid):
                    self.warnings.append(f"{error} It stops recording, but its calls still pass through heapsnap.")

    def _scan_for_holders(self) -> None:
        try:
            check_can_scan(self._settings)
        except HeapsnapError:
            return
        try:
            if self._settings.holders != "no":
                scan_living(self._collector)
        except HeapsnapError as error:
            self.warnings.append(str(error))

    def _is_running(self, name: str) -> bool:
        with self.folder.opened_state(name) as file:
            header = state_file.read_header(file) if file is not None else None
            return file is not None and header is not None and self._liveness.is_running(name, file, header)

    def _unrecorded_descendants(self) -> list[proc.Identity]:
        pids = proc.descendants(self._pid) if self._settings.trace_children else []
        found = (proc.identity(pid) for pid in pids if pid not in self._state_names and pid != os.getpid())
        return [identity for identity in found if identity and identity not in self._refusals]

    def _attach_to_descendants(self) -> None:
        """Only to those that were there the last time too: most others are about to exec or to end."""
        earlier, self._newcomers = self._newcomers, set(self._unrecorded_descendants())
        for child in sorted(earlier & self._newcomers):
            try:
                with suppress(ProcessLookupError), opened_target(child.pid, _CHILD_PATIENCE_S) as target:
                    _refuse_if_recorded(target)
                    with self.chores.paused():
                        self._state_names[child.pid] = start_recording(target, self.folder, self._planner)
            except RefusalError as error:
                if proc.identity(child.pid) == child:
                    self._refusals[child] = str(error)

    def profile(self) -> Profile | None:
        from heapsnap.model import Caveat, CaveatKind

        if not (profile := self._collector.profile()):
            return None
        first, *others = profile.processes
        missing = [Caveat(CaveatKind.INCOMPLETE, detail=sentence) for sentence in self._refusals.values()]
        return replace(
            profile, processes=(replace(first, caveats=(*first.caveats, *missing[:_MOST_REFUSALS_NAMED])), *others)
        )


def _refuse_if_recorded(target: Target) -> None:
    if is_being_recorded(target.pid):
        target.refuse(f"is being recorded already; `heapsnap snapshot {target.pid}` saves its profile")
