"""Shares the one session that the core can run in this interpreter between a tracer and any number of meters.

Meters alone get a session that walks no stacks. A tracer begins a new one, and the meters carry their totals over.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import NamedTuple

from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.api import embedded_core
from heapsnap_ext.base.unrecorded import unrecorded

_START_FAILURES = {
    embedded_core.UNKNOWN_PYTHON: "heapsnap cannot read this version or build of Python; use tracer='tracemalloc'.",
    embedded_core.NO_ROOM: "There is no room for heapsnap's state; raise the limit on memory or on file sizes.",
    embedded_core.NOT_PATCHED: "This system forbids hooking malloc in a running process; use tracer='tracemalloc'.",
}
LOST = "heapsnap ran out of room for its state and stopped recording; raise the limit on memory or on file sizes."


class Totals(NamedTuple):
    """Sums that only grow while there are meters, and the peak of their difference."""

    allocations: int = 0
    frees: int = 0
    bytes_allocated: int = 0
    bytes_freed: int = 0
    peak_bytes: int = 0

    @property
    def live_bytes(self) -> int:
        return self.bytes_allocated - self.bytes_freed

    def plus(self, look: embedded_core.Look) -> Totals:
        return Totals(
            self.allocations + look.allocated_blocks,
            self.frees + look.allocated_blocks - look.live_blocks,
            self.bytes_allocated + look.allocated_bytes,
            self.bytes_freed + look.allocated_bytes - look.heap_bytes,
            max(self.peak_bytes, self.live_bytes + look.peak_bytes),
        )


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.file: FileIO | None = None  # the running session's state
        self.tracer: object = None
        self.meters: set[int] = set()
        self.carried = Totals()
        self._is_changing = False

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Afterwards a session that no one needs is ended. A meter's finaliser may come in the middle of a change."""
        with self.lock:
            was_changing, self._is_changing = self._is_changing, True
            try:
                yield
            finally:
                if not (was_changing or self.tracer or self.meters):
                    self._end()
                self._is_changing = was_changing

    def begin(self, settings: Settings, *, counts_only: bool) -> FileIO:
        self._end()
        file = new_file()
        outcome = embedded_core.start(settings.for_core(os.getpid()), file.fileno(), counts_only)
        if outcome != embedded_core.STARTED:
            file.close()
            raise HeapsnapError(_START_FAILURES[outcome])
        self.file = file
        return file

    def _end(self) -> None:
        if self.file:
            if self.meters and (look := embedded_core.look()):
                self.carried = self.carried.plus(look)
            embedded_core.stop()
            self.file.close()
            self.file = None

    def after_fork(self) -> None:
        """What the parent started goes on in the parent only."""
        if self.file:
            embedded_core.stop(is_forked=True)
            self.file.close()
        vars(self).update(vars(_Shared()))


shared = _Shared()
os.register_at_fork(after_in_child=shared.after_fork)


def new_file() -> FileIO:
    descriptor = embedded_core.new_file()
    if descriptor < 0:
        raise HeapsnapError(f"Cannot make a file for heapsnap's state: {os.strerror(-descriptor).lower()}.")
    return FileIO(descriptor, "r+")


class Meter:
    """Keeps the heap's totals going from its creation until it is closed or dropped."""

    def __init__(self) -> None:
        with shared.changing():
            if not shared.file:
                shared.carried = Totals()
                shared.begin(Settings(), counts_only=True)
            shared.meters.add(id(self))

    def read(self) -> Totals:
        with shared.lock:
            if look := embedded_core.look():
                return shared.carried.plus(look)
        raise HeapsnapError(LOST)

    @unrecorded
    def close(self) -> None:
        if id(self) in shared.meters:
            with shared.changing():
                shared.meters.discard(id(self))

    __del__ = close


class PeakMeter:
    """The highest rise of the heap, without stacks. It leaves the session free for a tracer."""

    @unrecorded
    def __init__(self) -> None:
        self._meter = Meter()
        self._start_bytes = None
        if not shared.tracer:  # whose peak is not ours to reset
            embedded_core.reset_peak()
            shared.carried = shared.carried._replace(peak_bytes=0)
            self._start_bytes = self._meter.read().live_bytes

    @unrecorded
    def stop(self) -> int | None:
        """None if a tracer was running at the start."""
        try:
            return None if self._start_bytes is None else max(self._meter.read().peak_bytes - self._start_bytes, 0)
        finally:
            self._meter.close()
