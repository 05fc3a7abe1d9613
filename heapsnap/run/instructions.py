"""--time-unit=i. The core keeps wall time; this reads each process's instruction count against the same clock."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from dataclasses import replace

from heapsnap.api.events import Event
from heapsnap.api.perf_events import PerfCounter
from heapsnap.collect.series import Series
from heapsnap.collect.state_folder import StateFolder, pid_of_state
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile, Snapshot
from heapsnap.model.caveats import note

EVENT = Event.INSTRUCTIONS
_READINGS, _MOST_COUNTED = 2000, 10_000
_SHORTEST_REST_S, _LONGEST_REST_S = 0.001, 0.05
_CHILDREN_NOTE = "Instructions are read about once a millisecond, so a child's first ones are not counted."


class InstructionClock:
    def __init__(self, folder: StateFolder, root_pid: int) -> None:
        """Before the program starts. Raises if this machine cannot count instructions."""
        self._folder, self._root_pid = folder, root_pid
        self._counters = {root_pid: PerfCounter(EVENT, root_pid)}
        self._series = {root_pid: Series(_READINGS)}
        self._read_counters({root_pid})
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)
        self._thread.start()

    def _keep_reading(self) -> None:
        start_s = time.monotonic()
        while not self._is_over.wait(
            min(max((time.monotonic() - start_s) / _READINGS, _SHORTEST_REST_S), _LONGEST_REST_S)
        ):
            pids = {self._root_pid, *map(pid_of_state, self._folder.state_names())}
            for pid in pids.difference(self._series) if len(self._series) < _MOST_COUNTED else ():
                self._series[pid] = Series(_READINGS)
                with suppress(HeapsnapError):  # it has ended already
                    self._counters[pid] = PerfCounter(EVENT, pid)
            self._read_counters(pids)

    def _read_counters(self, pids_to_keep: set[int]) -> None:
        for pid, counter in list(self._counters.items()):
            with suppress(HeapsnapError):
                self._series[pid].add(time.monotonic_ns(), counter.read())
            if pid not in pids_to_keep:
                self._counters.pop(pid).close()

    def retime(self, profile: Profile, run_start_ns: int) -> Profile:
        """Stops counting. `run_start_ns` is what the profile's wall times count from."""
        self._is_over.set()
        self._thread.join()
        self._read_counters(set())
        processes = [self._retimed(process, run_start_ns) for process in profile.processes]
        if any(process.pid != self._root_pid for process in processes):
            processes[0] = replace(processes[0], caveats=(*processes[0].caveats, note(_CHILDREN_NOTE)))
        return replace(profile, processes=tuple(processes), time_unit="i")

    def _retimed(self, process: Process, run_start_ns: int) -> Process:
        series = self._series.get(process.pid)
        clocks = [run_start_ns + (snapshot.elapsed_ns or 0) for snapshot in process.snapshots]
        counts = [series.at(clock_ns) if series and series.readings else 0 for clock_ns in clocks]
        retimed: dict[Snapshot | None, Snapshot] = {}
        latest = counts[0]
        for snapshot, count in zip(process.snapshots, counts, strict=True):
            latest = max(latest, count)
            retimed[snapshot] = replace(snapshot, time=latest - counts[0], base=retimed.get(snapshot.base))
        return replace(process, snapshots=(*retimed.values(),), peak=retimed[process.peak], end=retimed[process.end])
