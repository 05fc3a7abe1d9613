"""Passes the signals that heapsnap gets on to the program, unless the program got them too."""

from __future__ import annotations

import os
import resource
import signal
import time
from contextlib import suppress
from typing import NoReturn

from heapsnap.collect import proc

_NAMES = (
    "HUP",
    "INT",
    "QUIT",
    "ABRT",
    "USR1",
    "USR2",
    "ALRM",
    "TERM",
    "TSTP",
    "XCPU",
    "VTALRM",
    "PROF",
    "WINCH",
    "PWR",
)
FORWARDED = frozenset((*(signal.Signals[f"SIG{name}"] for name in _NAMES), *range(signal.SIGRTMIN, signal.NSIG)))
_SI_KERNEL = 0x80
_SENDER_GRACE_S = 0.02  # `timeout` and systemd signal one process first, and the others just after


class Forwarder:
    """Nothing says whether a signal went to one process or to its whole group. So a bystander in the group, with all
    signals blocked, shows which ones it was sent. It is `cat`, so that `pkill heapsnap` passes it by.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._bystander = self._pipe = 0
        self._seen_earlier = 0  # by earlier bystanders, and not dealt with yet; a bit for each signal
        self._is_asked_to_stop = False
        self._start_bystander()

    def forward(self, info: signal.struct_siginfo) -> None:
        number = info.si_signo
        self._is_asked_to_stop |= number == signal.SIGTSTP
        is_from_program = info.si_pid == self._pid  # to its parent or its group
        if info.si_code != _SI_KERNEL and not self._bystander_got(number):
            time.sleep(_SENDER_GRACE_S)
        went_to_group = self._bystander_got(number) if self._bystander else info.si_code == _SI_KERNEL
        if went_to_group:
            while signal.sigtimedwait([number], 0):
                pass
            self._renew_bystander(number)
        if not is_from_program and (not went_to_group or os.getpgid(self._pid) != os.getpgrp()):
            with suppress(PermissionError):  # it has become another user
                os.kill(self._pid, number)

    def stop_along(self) -> None:
        """After Ctrl-Z, stops once the program has, so that it can first put the terminal in order."""
        if self._is_asked_to_stop and self._is_program_stopped():
            self._is_asked_to_stop = False
            signal.raise_signal(signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP]))
            time.sleep(_SENDER_GRACE_S)
            if self._is_program_stopped() and signal.SIGTSTP not in signal.sigpending():
                os.kill(self._pid, signal.SIGCONT)

    def _is_program_stopped(self) -> bool:
        return proc.status_fields(self._pid, b"State") == [b"T"]

    def _bystander_got(self, number: int) -> bool:
        return bool(self._signals_seen() >> (number - 1) & 1)

    def _signals_seen(self) -> int:
        return self._seen_earlier | int(proc.status_fields(self._bystander, b"ShdPnd")[0] or b"0", 16)

    def _renew_bystander(self, settled: int) -> None:
        """Only a new one can show the same signal again."""
        self._seen_earlier = self._signals_seen() & ~(1 << (settled - 1))
        self.close()
        self._start_bystander()

    def _start_bystander(self) -> None:
        reading, self._pipe = os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, reading, 0), (os.POSIX_SPAWN_DUP2, reading, 1)]
        others = [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in proc.inherited_descriptors() if descriptor > 1]
        with suppress(OSError):
            self._bystander = os.posix_spawnp(
                "cat", ["cat"], {}, file_actions=[*streams, *others], setsigmask=FORWARDED
            )
        os.close(reading)

    def close(self) -> None:
        os.close(self._pipe)
        with suppress(ChildProcessError):  # someone else ended it
            if self._bystander and not os.waitpid(self._bystander, os.WNOHANG)[0]:
                os.kill(self._bystander, signal.SIGKILL)
                os.waitpid(self._bystander, 0)
        self._bystander = 0


def end_like(wait_status: int) -> NoReturn:
    """Exits as the program did, at once: the caller has flushed its output."""
    code = os.waitstatus_to_exitcode(wait_status)
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a second core would replace the program's
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code if code >= 0 else 128 - code)
