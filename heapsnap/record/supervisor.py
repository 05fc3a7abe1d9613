"""Runs a program under the core, and collects its processes while it runs."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from heapsnap.record import proc
from heapsnap.record.launch import Child, traced_environment
from heapsnap.record.settings import Settings
from heapsnap.record.signals import FORWARDED, Forwarder
from heapsnap.record.state_folder import Run, StateFolder

if TYPE_CHECKING:
    from heapsnap.model import Profile
    from heapsnap.record.collector import Collector

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_AWAITED = FORWARDED | {signal.SIGCHLD}
# Chores thin out as the run goes on. A process that asks about --ignore-fn is waiting.
_SHORTEST_REST_S, _LONGEST_REST_S, _REST_SHARE, _VERDICT_REST_S = 0.01, 0.25, 0.01, 0.0005
_PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    """From `start` on, the signals that it forwards stay blocked, so that none can cost the profile."""

    def __init__(self, settings: Settings, command: Sequence[str], options: Sequence[str]) -> None:
        self._settings, self._command, self._options = settings, tuple(command), tuple(options)
        self._reaped: list[tuple[int, int, int]] = []
        self._is_over = threading.Event()
        self._collector: Collector | None = None
        self.wait_status = 0

    def start(self, choose_output: Callable[[int], str]) -> None:
        """`choose_output` gets the program's pid before the program runs, and may refuse by raising."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.folder = StateFolder.create()
        try:
            self._oom_kills_before = proc.oom_kill_count()
            child = Child(self._command, traced_environment(self.folder), mask)
            try:
                self._forwarder = Forwarder(child.pid)
                self.run = self._describe(child.pid, choose_output(child.pid))
                self.folder.begin(self.run)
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
            directory=os.getcwd(),
            output=output,
            host=os.uname().nodename,
            rank=next((int(rank) for rank in ranks if rank.isdecimal()), None),
            root_pid=pid,
            started_ns=time.monotonic_ns(),
            started_unix_ns=time.time_ns(),
        )

    def wait(self, *, for_descendants: bool, meanwhile: Callable[[], object]) -> None:
        """Until the program has ended. `meanwhile` runs beside it, once."""
        self._chores = threading.Thread(target=self._do_chores, args=[meanwhile], daemon=True)
        self._chores.start()
        while not self._reap(self.run.root_pid):
            if (info := signal.sigwaitinfo(_AWAITED)).si_signo != signal.SIGCHLD:
                self._forwarder.forward(info)
        self.wait_status = self._reaped[-1][2]
        self._forwarder.close()
        with suppress(ChildProcessError):
            while for_descendants and (self._reap(-1) or signal.sigwaitinfo(_AWAITED).si_signo == signal.SIGCHLD):
                pass
        self._oom_kills = proc.oom_kill_count() - self._oom_kills_before
        self._is_over.set()

    def _reap(self, wanted_pid: int) -> bool:
        pid, wait_status = os.waitpid(wanted_pid, os.WNOHANG)
        if pid:
            self._reaped.append((pid, time.monotonic_ns(), wait_status))
        return bool(pid)

    def _do_chores(self, meanwhile: Callable[[], object]) -> None:
        from heapsnap.record.collector import Collector

        self._collector = Collector(self.folder, self.run)
        self._collector.keep_up(self._is_over.is_set)
        meanwhile()
        while not self._is_over.wait(self._rest_s()):
            self._collector.keep_up(self._is_over.is_set)

    def _rest_s(self) -> float:
        if self._settings.ignore_fns:
            return _VERDICT_REST_S
        elapsed_s = (time.monotonic_ns() - self.run.started_ns) / 1e9
        return min(max(elapsed_s * _REST_SHARE, _SHORTEST_REST_S), _LONGEST_REST_S)

    def profile(self) -> Profile | None:
        """After `wait`. None if no process loaded the core."""
        from heapsnap.record.family import Reaped

        self._chores.join()
        assert self._collector
        return self._collector.profile(map(Reaped._make, self._reaped), self._oom_kills)


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant that loses its own, so that it can wait for them."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
