"""Notices when the kernel kills a process for lack of memory, by the counters of memory control groups."""

from __future__ import annotations

import os
import time
from collections import deque
from typing import NamedTuple

from heapsnap.collect import proc

_MOST_WINDOWS = 10_000


class KillWindow(NamedTuple):
    start_ns: int
    end_ns: int
    kills: int


class KillCounter:
    """It starts with this process's group, which descendants share unless they move."""

    def __init__(self) -> None:
        self.windows: deque[KillWindow] = deque(maxlen=_MOST_WINDOWS)
        self._counters: dict[bytes, tuple[str, int]] = {}  # a file and its last count, by /proc/PID/cgroup
        self._polled_ns = time.monotonic_ns()
        self.include(os.getpid())

    def include(self, pid: int) -> None:
        groups = proc.read(f"/proc/{pid}/cgroup")
        if groups and groups not in self._counters:
            for path in _counter_paths(os.fsdecode(groups)):
                if (count := _read_count(path)) is not None:
                    self._counters[groups] = path, count
                    return

    def poll(self) -> None:
        start_ns, self._polled_ns = self._polled_ns, time.monotonic_ns()
        kills = 0
        for groups, (path, earlier) in list(self._counters.items()):
            if (count := _read_count(path)) is None:
                del self._counters[groups]
            else:
                self._counters[groups] = path, count
                kills = max(kills, count - earlier)  # a group's count may include those of the groups within it
        if kills:
            self.windows.append(KillWindow(start_ns, time.monotonic_ns(), kills))


def _counter_paths(groups: str) -> list[str]:
    paths: list[str] = []
    for line in groups.splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        # In a container the group's own folder may be mounted as the root.
        if "memory" in controllers.split(","):
            paths[:0] = [f"/sys/fs/cgroup/memory{folder}/memory.oom_control" for folder in (group, "")]
        elif not controllers:
            paths += [f"/sys/fs/cgroup{folder}/memory.events" for folder in (group, "")]
    return [*paths, "/proc/vmstat"]


def _read_count(path: str) -> int | None:
    words = proc.read(path).partition(b"\noom_kill ")[2].split(maxsplit=1)
    return int(words[0]) if words else None
