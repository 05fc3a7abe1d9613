"""Runs a program under the core, and collects its processes while it runs."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from heapsnap.collect import proc, unrecordable
from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.settings import Settings
from heapsnap.collect.state_folder import Run, StateFolder
from heapsnap.run.launch import Child, traced_environment
from heapsnap.run.signals import FORWARDED, Forwarder
from heapsnap_ext.collect import preload_checks

if TYPE_CHECKING:
    from heapsnap.collect.collector import Collector
    from heapsnap.model import Profile
    from heapsnap.run.instructions import InstructionClock

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_AWAITED = FORWARDED | {signal.SIGCHLD}
# Chores thin out as the run goes on. A process that asks about --ignore-fn is waiting.
_SHORTEST_REST_S, _LONGEST_REST_S, _REST_SHARE, _VERDICT_REST_S = 0.01, 0.1, 0.04, 0.0005
_SHORT_RUN_NS = 5_000_000_000  # until then, garbage is not worth looking for
_MOST_REAPED = 100_000
_PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    """From `start` on, the signals that it forwards stay blocked, so that none can cost the profile."""

    def __init__(self, settings: Settings, command: Sequence[str], options: Sequence[str]) -> None:
        self._settings, self._command, self._options = settings, tuple(command), tuple(options)
        self._reaped: deque[tuple[int, int, int, int]] = deque(maxlen=_MOST_REAPED)
        self._is_over = threading.Event()
        self._collector: Collector | None = None
        self._chores: threading.Thread | None = None
        self._instructions: InstructionClock | None = None
        self._has_ended = False
        self.wait_status = 0
        self.obstacle = unrecordable.obstacle_of(command[0])

    def start(self, choose_output: Callable[[int], str]) -> None:
        """`choose_output` gets the program's pid before the program runs, and may refuse by raising."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.folder = StateFolder.create()
        try:
            self._oom_kills = KillCounter()
            child = Child(self._command, traced_environment(self.folder, self.obstacle), mask)
            self._inherited_rss_bytes = proc.rss_and_peak_bytes(os.getpid())[1]
            try:
                if self._settings.time_unit == "i":
                    from heapsnap.run.instructions import InstructionClock

                    self._instructions = InstructionClock(self.folder, child.pid)
                self._forwarder = Forwarder(child.pid)
                self.run = self._describe(child.pid, choose_output(child.pid))
                self.folder.begin(self.run)
                if self.obstacle == preload_checks.STATIC:  # such as gosu, which changes its user unseen
                    preload_checks.admit_other_users(os.fsencode(self.folder.path))
            except BaseException:
                child.cancel()
                raise
            child.release()
        except BaseException:
            self.folder.remove()
            raise

    def _describe(self, pid: int, output: str) -> Run:
        ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
        return Run(
            settings=self._settings,
            command=self._command,
            options=self._options,
            directory=_directory(),
            output=output,
            host=os.uname().nodename,
            rank=next((int(rank) for rank in ranks if rank.isdecimal()), None),
            root_pid=pid,
            started_ns=time.monotonic_ns(),
            started_unix_ns=time.time_ns(),
        )

    def wait(self, *, for_descendants: bool, meanwhile: Callable[[], object]) -> None:
        """Until the program has ended. `meanwhile` runs beside it, once."""
        with suppress(RuntimeError):  # a limit may leave no room for a thread, and then all is done afterwards
            chores = threading.Thread(target=self._do_chores, args=[meanwhile], daemon=True)
            chores.start()
            self._chores = chores
        while self._reap() and not self._has_ended:
            if (info := signal.sigwaitinfo(_AWAITED)).si_signo != signal.SIGCHLD:
                self._forwarder.forward(info)
            self._forwarder.stop_along()
        self._forwarder.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP, signal.SIGWINCH])
        while for_descendants and self._reap():
            if signal.sigwaitinfo(_AWAITED - {signal.SIGTSTP, signal.SIGWINCH}).si_signo != signal.SIGCHLD:
                break
        self._is_over.set()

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

    def _do_chores(self, meanwhile: Callable[[], object]) -> None:
        # They only save time and room. If one fails, `profile` starts afresh from the folder, and meets the cause.
        with suppress(Exception):
            from heapsnap.collect.collector import Collector

            collector = Collector(self.folder, self.run, self._oom_kills)
            collector.keep_up(self._is_over.is_set)
            meanwhile()
            while not self._is_over.wait(self._rest_s()):
                collector.keep_up(self._is_over.is_set)
                if time.monotonic_ns() - self.run.started_ns > _SHORT_RUN_NS:
                    gc.enable()
            self._collector = collector

    def _rest_s(self) -> float:
        if self._settings.ignore_fns:
            return _VERDICT_REST_S
        elapsed_s = (time.monotonic_ns() - self.run.started_ns) / 1e9
        return min(max(elapsed_s * _REST_SHARE, _SHORTEST_REST_S), _LONGEST_REST_S)

    def profile(self) -> Profile | None:
        """After `wait`. None if no process loaded the core."""
        from heapsnap.collect.collector import Collector
        from heapsnap.collect.process_tree import Reaped

        if self._chores:
            self._chores.join()
        collector = self._collector or Collector(self.folder, self.run, self._oom_kills)
        profile = collector.profile(map(Reaped._make, self._reaped))
        return self._instructions.retime(profile, self.run.started_ns) if self._instructions and profile else profile


def _directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant that loses its own, so that it can wait for them."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
