"""Traces through tracemalloc: only what Python's allocators see, with a sampled peak.

`heapsnap run` has its own reader of tracemalloc, in core/cpython/tracemalloc, and neither can replace the other. That
one serves interpreters that cannot import heapsnap. It also needs the core's only session, whereas this one runs
beside counters and the tracer of a marked test, and where the system forbids hooks. Both read at each 10% of growth.
"""

from __future__ import annotations

import os
import threading
import time
import tracemalloc
from functools import cache
from typing import NamedTuple

from heapsnap.api import named_snapshots
from heapsnap.api.calls import api_call, lock
from heapsnap.api.deferred import DeferredSnapshot
from heapsnap.api.hooks_engine import PARENTS_TRACER
from heapsnap.api.own_profile import own_profile
from heapsnap.api.results import Profile, Snapshot
from heapsnap.api.tracemalloc_traces import Places, PlaceTable, fold_imports
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Usage
from heapsnap.model.caveats import note

# Own blocks are known by their stacks, so tracemalloc has to keep enough frames to reach heapsnap's.
_LEAST_DEPTH = 64
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_POLL_SECONDS = 0.005
_NEW_PEAK_FACTOR = 1.1
_REST_FACTOR = 4  # after a reading, the sampler rests this many times as long as it took
_NOTE = "tracemalloc sees only Python's allocators, and the peak and byte time come from periodic readings."
_BLOCKS_LOST = "Something else has called tracemalloc.stop(), so this tracer has lost its blocks."

_running: TracemallocEngine | None = None


def _release_tracemalloc() -> None:
    global _running
    if _running:
        tracemalloc.stop()
        named_snapshots.listeners.clear()
        _running = None


os.register_at_fork(after_in_child=_release_tracemalloc)


class _Reading(NamedTuple):
    elapsed_ns: int
    label: str
    heap_bytes: int
    usage: Usage


class TracemallocEngine:
    """Its callers hold the API's lock."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._started_unix_ns, self._start_ns = time.time_ns(), time.monotonic_ns()
        self._places = PlaceTable(depth, _users_places)
        self._peak = _Reading(0, "", 0, Usage())
        self._kept = [self._peak]
        self._end: _Reading | None = None
        self._final_profile: Profile | None = None
        self._sampler = threading.Thread(target=self._watch_peak, name="heapsnap", daemon=True)
        self._stopping = threading.Event()

    @property
    def is_tracing(self) -> bool:
        return _running is self

    def start(self) -> None:
        global _running
        if _running or tracemalloc.is_tracing():
            raise HeapsnapError("tracemalloc is already tracing; stop it, or use heapsnap.from_tracemalloc().")
        _running, self._end = self, self._peak  # a start that is interrupted leaves an empty profile
        self._sampler.start()
        named_snapshots.listeners.append(api_call(self.snapshot))
        tracemalloc.start(max(self._depth, _LEAST_DEPTH))
        self._end = None

    def stop(self) -> None:
        if not self.is_tracing:
            return
        try:
            self._end = self._end or self._take_reading()
        except Exception:  # after an interrupt, the next call tries again
            self._end_sampling()
            raise
        self._end_sampling()

    def _end_sampling(self) -> None:
        self._stopping.set()
        if self._sampler.is_alive():
            self._sampler.join()
        _release_tracemalloc()

    def snapshot(self, label: str, holders: bool = False) -> Snapshot:
        if holders:
            raise HeapsnapError("tracemalloc keeps no addresses, so it cannot find holders; use tracer='hooks'.")
        reading = self._take_reading(label)
        if label:
            self._kept.append(reading)
        totals = {"time": 0, "elapsed_ns": reading.elapsed_ns, "heap_bytes": reading.heap_bytes}
        return DeferredSnapshot.of(reading.usage, self._places.name, label=label, **totals)

    def sizes(self) -> tuple[int, int]:
        return self._latest().heap_bytes, self._peak.heap_bytes

    def reset_peak(self) -> None:
        self._peak = self._take_reading()

    def profile(self) -> Profile:
        if self.is_tracing:
            return self._read()
        self._final_profile = self._final_profile or self._read()
        return self._final_profile

    def _read(self) -> Profile:
        end, peak = self._latest(), self._peak
        readings = {reading.elapsed_ns: reading for reading in (*self._kept, peak, end)}
        snapshots: dict[int, Snapshot] = {}
        stacks, _ = self._places.name(Usage())
        base, before, byte_time = None, Usage(), 0
        for elapsed_ns, reading in sorted(readings.items()):
            changes, before = reading.usage - before, reading.usage
            byte_time += sum(map(abs, changes.sizes))
            base = snapshots[elapsed_ns] = Snapshot(
                time=byte_time,
                elapsed_ns=elapsed_ns,
                heap_bytes=reading.heap_bytes,
                label=reading.label,
                stacks=stacks,
                changes=self._places.name(changes)[1],
                base=base,
            )
        process = Process(
            snapshots=tuple(snapshots.values()),
            peak=snapshots[peak.elapsed_ns],
            end=snapshots[end.elapsed_ns],
            peak_is_sampled=True,
            caveats=(note(_NOTE),),
        )
        return own_profile(stacks, process, self._started_unix_ns, self._places.cells)

    def _latest(self) -> _Reading:
        if self.is_tracing:
            return self._take_reading()
        if self._end is None:
            raise HeapsnapError(_BLOCKS_LOST if self._stopping.is_set() else PARENTS_TRACER)
        return self._end

    def _take_reading(self, label: str = "") -> _Reading:
        if not tracemalloc.is_tracing():
            raise HeapsnapError(_BLOCKS_LOST)
        usage = self._places.sum(tracemalloc.take_snapshot())
        reading = _Reading(time.monotonic_ns() - self._start_ns, label, usage.total_bytes, usage)
        if reading.heap_bytes > self._peak.heap_bytes:
            self._peak = reading
        return reading

    def _watch_peak(self) -> None:
        rest_seconds, own_bytes = _POLL_SECONDS, 0
        while not self._stopping.wait(rest_seconds):
            began = time.monotonic()
            # Whoever stops the engine holds the lock while waiting for this thread.
            if lock.acquire(blocking=False):
                try:
                    if tracemalloc.get_traced_memory()[0] - own_bytes > self._peak.heap_bytes * _NEW_PEAK_FACTOR:
                        heap_bytes = self._latest().heap_bytes
                        own_bytes = max(tracemalloc.get_traced_memory()[0] - heap_bytes, 0)
                finally:
                    lock.release()
            rest_seconds = max(_POLL_SECONDS, _REST_FACTOR * (time.monotonic() - began))


def _users_places(places: Places) -> Places:
    return () if any(_is_own_file(file) for file, _ in places) else fold_imports(places)


@cache
def _is_own_file(file: str) -> bool:
    """The integrations call the user's code, so their frames prove nothing."""
    return file.startswith(_PACKAGE) and not file.startswith("integrations", len(_PACKAGE))
