"""Traces through tracemalloc: only what Python's allocators see, with a sampled peak."""

from __future__ import annotations

import os
import threading
import time
import tracemalloc
from functools import cache, cached_property
from typing import NamedTuple

from heapsnap.api import named_snapshots
from heapsnap.api.deferred import DeferredSnapshot
from heapsnap.api.own_profile import own_profile
from heapsnap.api.tracemalloc_traces import Places, PlaceTable
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile, Snapshot, Usage
from heapsnap.model.caveats import note

# Own blocks are known by their stacks, so tracemalloc has to look deep enough to find heapsnap's frames.
_LEAST_DEPTH = 64
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LOOK_SECONDS = 0.005
_NEW_PEAK_FACTOR = 1.1
_REST_FACTOR = 4  # after a look, the sampler rests this many times as long as it took
_NOTE = "tracemalloc sees only Python's allocators, and the peak and byte time come from periodic looks."

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Look(NamedTuple):
    elapsed_ns: int
    label: str
    heap_bytes: int
    usage: Usage


class TracemallocEngine:
    def __init__(self, depth: int) -> None:
        if tracemalloc.is_tracing():
            raise HeapsnapError("tracemalloc is already tracing; stop it, or use heapsnap.from_tracemalloc().")
        self._started_unix_ns, self._start_ns = time.time_ns(), time.monotonic_ns()
        self._places = PlaceTable(depth, _is_users)
        self._peak = self._end = _Look(0, "", 0, Usage())
        self._kept = [self._peak]
        self._stopping = threading.Event()
        self._sampler = threading.Thread(target=self._watch_peak, name="heapsnap", daemon=True)
        self._sampler.start()
        named_snapshots.listeners.append(self.snapshot)
        tracemalloc.start(max(depth, _LEAST_DEPTH))

    @property
    def is_tracing(self) -> bool:
        return not self._stopping.is_set()

    def snapshot(self, label: str) -> Snapshot:
        with _lock:
            look = self._look(label)
            if label:
                self._kept.append(look)
        return DeferredSnapshot.of(
            look.usage, self._places.name, time=0, elapsed_ns=look.elapsed_ns, heap_bytes=look.heap_bytes, label=label
        )

    def sizes(self) -> tuple[int, int]:
        return self._latest().heap_bytes, self._peak.heap_bytes

    def reset_peak(self) -> None:
        with _lock:
            self._peak = self._look()

    def stop(self) -> None:
        with _lock:
            if not self.is_tracing:
                return
            self._stopping.set()
            named_snapshots.listeners.remove(self.snapshot)
            try:
                self._end = self._look()
            finally:
                tracemalloc.stop()
        self._sampler.join()

    def profile(self) -> Profile:
        return self._read() if self.is_tracing else self._final_profile

    @cached_property
    def _final_profile(self) -> Profile:
        return self._read()

    def _read(self) -> Profile:
        with _lock:
            end, peak = self._latest(), self._peak
            looks = {look.elapsed_ns: look for look in (*self._kept, peak, end)}
            snapshots: dict[int, Snapshot] = {}
            stacks, _ = self._places.name(Usage())
            base, before, byte_time = None, Usage(), 0
            for elapsed_ns, look in sorted(looks.items()):
                changes, before = look.usage - before, look.usage
                byte_time += sum(map(abs, changes.sizes))
                _, changes = self._places.name(changes)
                base = snapshots[elapsed_ns] = Snapshot(
                    time=byte_time,
                    elapsed_ns=elapsed_ns,
                    heap_bytes=look.heap_bytes,
                    label=look.label,
                    stacks=stacks,
                    changes=changes,
                    base=base,
                )
        process = Process(
            snapshots=tuple(snapshots.values()),
            peak=snapshots[peak.elapsed_ns],
            end=snapshots[end.elapsed_ns],
            peak_is_sampled=True,
            caveats=(note(_NOTE),),
        )
        return own_profile(stacks, process, self._started_unix_ns)

    def _latest(self) -> _Look:
        with _lock:
            return self._look() if self.is_tracing else self._end

    def _look(self, label: str = "") -> _Look:
        """Under the lock."""
        if not tracemalloc.is_tracing():
            raise HeapsnapError("Something else has called tracemalloc.stop(), so this tracer has lost its blocks.")
        usage = self._places.sum(tracemalloc.take_snapshot())
        look = _Look(time.monotonic_ns() - self._start_ns, label, usage.total_bytes, usage)
        if look.heap_bytes > self._peak.heap_bytes:
            self._peak = look
        return look

    def _watch_peak(self) -> None:
        rest_seconds, own_bytes = _LOOK_SECONDS, 0
        while not self._stopping.wait(rest_seconds):
            began = time.monotonic()
            with _lock:
                if tracemalloc.get_traced_memory()[0] - own_bytes > self._peak.heap_bytes * _NEW_PEAK_FACTOR:
                    heap_bytes = self._latest().heap_bytes
                    own_bytes = max(tracemalloc.get_traced_memory()[0] - heap_bytes, 0)
            rest_seconds = max(_LOOK_SECONDS, _REST_FACTOR * (time.monotonic() - began))


def _is_users(places: Places) -> bool:
    return not any(_is_own_file(file) for file, _ in places)


@cache
def _is_own_file(file: str) -> bool:
    """The integrations call the user's code, so their frames prove nothing."""
    return file.startswith(_PACKAGE) and not file.startswith("integrations", len(_PACKAGE))
