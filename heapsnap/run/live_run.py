"""Reads a run from outside: one that is going on, or one whose heapsnap was killed."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from heapsnap.collect import proc
from heapsnap.collect.state_folder import RUN_FILE, StateFolder
from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:
    from heapsnap.model import Profile

_STATE_PATH = re.compile(
    rb"(/[^\n]*/heapsnap-[0-9a-f]+/[0-9a-f]+)/(?:\d+-\d+\.state|%s)$" % RUN_FILE.encode(), re.MULTILINE
)


class LiveRun:
    """`pid` is heapsnap's, or that of any process in its run."""

    def __init__(self, pid: int) -> None:
        from heapsnap.collect.collector import Collector

        self._pid = pid
        self._folder = _folder_of(pid)
        self._collector = Collector(self._folder, self._folder.read_run())

    @property
    def running(self) -> bool:
        return self._folder.is_supervised() or os.path.exists(f"/proc/{self._pid}")

    def profile(self) -> Profile:
        return self._checked(self._collector.profile())

    def running_profile(self, *, with_holders: bool = False) -> Profile:
        """Of only the processes that are alive."""
        if with_holders:
            from heapsnap.run.live_scans import check_can_scan, scan_living

            check_can_scan(self._folder.read_run().settings)
            scan_living(self._collector)
        return self._checked(self._collector.running_profile())

    def _checked(self, profile: Profile | None) -> Profile:
        if not os.path.exists(self._folder.file(state_file.CONFIG_FILE)):
            raise HeapsnapError(f"The run of process {self._pid} has ended; heapsnap has saved its profile.")
        if not profile:
            raise HeapsnapError(f"The run of process {self._pid} has no living process that has recorded anything.")
        return profile


def is_being_recorded(pid: int) -> bool:
    found = _STATE_PATH.search(proc.read(f"/proc/{pid}/maps"))
    return bool(found and StateFolder(os.fsdecode(found[1])).is_supervised())


def _folder_of(pid: int) -> StateFolder:
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except FileNotFoundError:
        raise HeapsnapError(f"There is no process {pid}.") from None
    except PermissionError:
        raise HeapsnapError(f"Process {pid} belongs to another user; run this as that user.") from None
    # The supervisor holds the run's file open, a traced process maps its own, and any descendant has the variable.
    paths = []
    for descriptor in descriptors:
        with suppress(OSError):
            paths.append(os.readlink(f"/proc/{pid}/fd/{descriptor}".encode()))
    found = _STATE_PATH.search(b"\n".join([*paths, proc.read(f"/proc/{pid}/maps")]))
    path = found[1] if found else proc.environment(pid).get(state_file.STATE_VARIABLE.encode())
    if not path or not os.path.isdir(path):
        raise HeapsnapError(
            f"Process {pid} is not part of a `heapsnap run` that is going on; `heapsnap attach {pid}` records it."
        )
    return StateFolder(os.fsdecode(path))
