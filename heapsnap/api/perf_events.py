"""Counts the kernel's and the processor's events for all threads of a process."""

from __future__ import annotations

import errno
import os
import struct
from contextlib import suppress
from io import FileIO

from heapsnap.api.events import Event, EventKind
from heapsnap.errors import HeapsnapError
from heapsnap_ext.api.perf_syscall import open_event

# Types and configurations, from linux/perf_event.h.
_KERNEL_CODES = {Event.CYCLES: (0, 0), Event.INSTRUCTIONS: (0, 1), Event.TASK_CLOCK: (1, 1), Event.PAGE_FAULTS: (1, 2)}
_READING = struct.Struct("3Q")


class UnavailableEventError(HeapsnapError):
    def __init__(self, event: Event, cause: str) -> None:
        super().__init__(event, cause)
        self.event, self.cause = event, cause

    def __str__(self) -> str:
        return f"Cannot count {self.event} here: {self.cause}; `heapsnap events` lists what this machine has."


class PerfCounter:
    """Counts from its creation, in the process's present and future threads, and on through an exec."""

    def __init__(self, event: Event, pid: int | None = None) -> None:
        self.event = event
        self._files: list[FileIO] = []
        try:
            for thread in os.listdir(f"/proc/{pid or 'self'}/task"):
                with suppress(ProcessLookupError):  # it has just ended
                    self._files.append(FileIO(_open(event, int(thread))))
        except OSError as error:
            self.close()
            raise UnavailableEventError(event, _cause(event, error)) from None
        if not self._files:
            raise UnavailableEventError(event, f"process {pid} has ended")

    def read(self) -> int:
        """It still answers after the process has ended. While others share the processor's counters, it estimates."""
        total = 0
        for file in self._files:
            count, enabled_ns, running_ns = _READING.unpack(file.read(_READING.size))
            if enabled_ns and not running_ns:
                raise UnavailableEventError(self.event, "other programs hold all of the processor's counters")
            total += count * enabled_ns // running_ns if running_ns < enabled_ns else count
        return total

    def close(self) -> None:
        while self._files:
            self._files.pop().close()


def check_available(event: Event) -> None:
    """Raises UnavailableEventError unless this user can count the event on this machine."""
    if event.kind != EventKind.HEAP:
        PerfCounter(event).close()


def _open(event: Event, thread_id: int) -> int:
    try:
        return open_event(*_KERNEL_CODES[event], thread_id, True)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return open_event(*_KERNEL_CODES[event], thread_id, False)  # before Linux 5.13, child processes count too


def _cause(event: Event, error: OSError) -> str:
    if error.filename:
        return f"{error.filename} cannot be read"
    if error.errno in (errno.EACCES, errno.EPERM):
        return "perf_event_open is forbidden, by kernel.perf_event_paranoid above 2 or by a container's rules"
    if error.errno == errno.ENOSYS:
        return "the kernel has no perf_event_open"
    if event.kind == EventKind.HARDWARE and error.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP):
        return "the processor offers no such counter, as is common in virtual machines"
    return str(error.strerror).lower()
