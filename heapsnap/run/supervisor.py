"""Runs a program under the core, and collects its processes while it runs."""

from __future__ import annotations

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from heapsnap.collect import proc, unrecordable
from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.settings import Settings
from heapsnap.collect.state_folder import StateFolder, describe_run
from heapsnap.run.chores import Chores
from heapsnap.run.launch import Child, traced_environment
from heapsnap.run.signals import FORWARDED, Forwarder
from heapsnap_ext.collect import preload_checks

if TYPE_CHECKING:
    from heapsnap.model import Profile
    from heapsnap.run.instructions import InstructionClock

_AWAITED = FORWARDED | {signal.SIGCHLD}
_MOST_REAPED = 100_000
_PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    """From `start` on, the signals that it forwards stay blocked, so that none can cost the profile."""

    def __init__(self, settings: Settings, command: Sequence[str], options: Sequence[str]) -> None:
        self._settings, self._command, self._options = settings, tuple(command), tuple(options)
        self._reaped: deque[tuple[int, int, int, int]] = deque(maxlen=_MOST_REAPED)
        self._instructions: InstructionClock | None = None
        self._has_ended = False
        self.wait_status = 0
        self.why_unrecordable = unrecordable.reason_for(command[0])

    def start(self, choose_output: Callable[[int], str]) -> None:
        """`choose_output` gets the program's pid before the program runs, and may refuse by raising."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.folder = StateFolder.create()
        try:
            self._oom_kills = KillCounter()
            child = Child(self._command, traced_environment(self.folder, self.why_unrecordable), mask)
            self._inherited_rss_bytes = proc.rss_and_peak_bytes(os.getpid())[1]
            try:
                if self._settings.time_unit == "i":
                    from heapsnap.run.instructions import InstructionClock

                    self._instructions = InstructionClock(self.folder, child.pid)
                self._forwarder = Forwarder(child.pid)
                output = choose_output(child.pid)
                self.run = describe_run(self.folder, self._settings, self._command, self._options, child.pid, output)
                self.folder.begin(self.run)
                if self.why_unrecordable == preload_checks.STATIC:  # such as gosu, which changes its user unseen
                    preload_checks.admit_other_users(os.fsencode(self.folder.path))
            except BaseException:
                child.cancel()
                raise
            child.release()
        except BaseException:
            self.folder.remove()
            raise
        self.chores = Chores(self.folder, self.run, self._oom_kills)

    def wait(self, *, for_descendants: bool, meanwhile: Callable[[], object]) -> None:
        """Until the program has ended. `meanwhile` runs beside it, once."""
        self.chores.start_collecting(meanwhile)
        while self._reap() and not self._has_ended:
            if (info := signal.sigwaitinfo(_AWAITED)).si_signo != signal.SIGCHLD:
                self._forwarder.forward(info)
            self._forwarder.stop_along()
        self._forwarder.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP, signal.SIGWINCH])
        while for_descendants and self._reap():
            if signal.sigwaitinfo(_AWAITED - {signal.SIGTSTP, signal.SIGWINCH}).si_signo != signal.SIGCHLD:
                break
        self.chores.stop()

    def _reap(self) -> bool:
        """Adopted orphans too. False if no child is left."""
        try:
            while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                pid, wait_status, usage = reaped
                # The kernel's figure includes what the child held before its exec.
                is_telling = pid == self.run.root_pid and usage.ru_maxrss * 1024 > self._inherited_rss_bytes
                self._reaped.append((pid, time.monotonic_ns(), wait_status, usage.ru_maxrss * 1024 * is_telling))
                if pid == self.run.root_pid and not self._has_ended:
                    self._has_ended, self.wait_status = True, wait_status
        except ChildProcessError:
            return False
        return True

    def profile(self) -> Profile | None:
        """After `wait`. None if no process loaded the core."""
        from heapsnap.collect.process_tree import Reaped

        profile = self.chores.finish().profile(map(Reaped._make, self._reaped))
        return self._instructions.retime(profile, self.run.started_ns) if self._instructions and profile else profile


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant that loses its own, so that it can wait for them."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
