"""Shares the one session that the core can run in this interpreter between a tracer and any number of meters.

Meters alone get a session that walks no stacks. A tracer begins a new one, and the meters carry their totals over.

Under `heapsnap run` this core is the process's second, and passes each call on to the first. They cannot be one: a
tracer starts from an empty heap, has its own depth and resets its own peak, none of which may touch the run's profile.
"""

from __future__ import annotations

import os
from io import FileIO
from typing import NamedTuple

from heapsnap.api.calls import api_call
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.api import embedded_core

_FAILURES = {
    embedded_core.UNKNOWN_PYTHON: "heapsnap cannot read this version or build of Python; use tracer='tracemalloc'.",
    embedded_core.NO_ROOM: "There is no room for heapsnap's state; raise the limit on memory or on file sizes.",
    embedded_core.NOT_PATCHED: "This system forbids hooking malloc in a running process; use tracer='tracemalloc'.",
}


class IncompleteError(HeapsnapError):
    """A figure was asked for that may be too low, because some blocks were not recorded."""


class UnknownPythonError(HeapsnapError):
    """The core has no layout for this interpreter."""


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

    def plus(self, tally: embedded_core.Tally) -> Totals:
        return Totals(
            self.allocations + tally.allocated_blocks,
            self.frees + tally.allocated_blocks - tally.live_blocks,
            self.bytes_allocated + tally.allocated_bytes,
            self.bytes_freed + tally.allocated_bytes - tally.heap_bytes,
            max(self.peak_bytes, self.live_bytes + tally.peak_bytes),
        )


class _Shared:
    """Its callers hold the API's lock. An exception may come after any call, and `settle` mends what that leaves."""

    def __init__(self) -> None:
        self.file: FileIO | None = None  # the running session's state
        self.has_tracer = False
        self.meters: set[int] = set()
        self.carried = Totals()
        self._is_changing = False

    def start_tracer(self, settings: Settings, file: FileIO, *, current_thread_only: bool) -> None:
        if self.has_tracer:
            raise HeapsnapError("Another tracer is already running in this process; stop it, or share it.")
        try:
            self._is_changing = True
            self._end()
            self._begin(settings, file, embedded_core.ONE_THREAD if current_thread_only else embedded_core.ALL_THREADS)
        finally:
            self._is_changing = False
            self.settle()

    def stop_tracer(self) -> None:
        embedded_core.count_only()
        self.has_tracer = False

    def settle(self) -> None:
        """Ends a session that nothing needs, or begins one for meters."""
        if self._is_changing:  # this is a meter's finaliser, in the middle of a change that ends by settling
            return
        try:
            self._is_changing = True
            if self.meters and not self.file:
                self._begin(Settings(), new_file(), embedded_core.COUNTS_ONLY)
            if not (self.has_tracer or self.meters):
                self._end()
        finally:
            self._is_changing = False

    def _begin(self, settings: Settings, file: FileIO, scope: int) -> None:
        config, descriptor = settings.for_core(os.getpid()), file.fileno()
        self.file, self.has_tracer = file, scope != embedded_core.COUNTS_ONLY
        outcome = embedded_core.start(config, descriptor, scope)
        if outcome != embedded_core.STARTED:
            self.file, self.has_tracer = None, False
            file.close()
            raise (UnknownPythonError if outcome == embedded_core.UNKNOWN_PYTHON else HeapsnapError)(_FAILURES[outcome])

    def _end(self) -> None:
        if file := self.file:
            tally = embedded_core.tally() if self.meters else None
            self.file, self.carried = None, self.carried.plus(tally) if tally else self.carried
            try:
                embedded_core.stop()
            finally:
                file.close()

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

    @api_call
    def __init__(self) -> None:
        if not shared.file:
            shared.carried = Totals()
        shared.meters.add(id(self))
        try:
            shared.settle()
        except BaseException:
            self.close()
            raise

    @api_call
    def read(self) -> Totals:
        tally = embedded_core.tally()
        if not tally or tally.has_lost_blocks:
            raise IncompleteError(
                "heapsnap ran out of room for its state and stopped counting; "
                "raise the limit on memory or on file sizes."
            )
        return shared.carried.plus(tally)

    @api_call
    def close(self) -> None:
        shared.meters.discard(id(self))
        shared.settle()

    __del__ = close


class PeakMeter:
    """How far the heap gets above its start, without stacks. It leaves the session free for a tracer."""

    @api_call
    def __init__(self) -> None:
        self._meter = Meter()
        self._start_bytes = None
        if not shared.has_tracer:  # whose peak is not ours to reset
            embedded_core.reset_peak()
            shared.carried = shared.carried._replace(peak_bytes=0)
            self._start_bytes = self._meter.read().live_bytes

    @api_call
    def stop(self) -> int | None:
        """None if a tracer was running at the start."""
        try:
            return None if self._start_bytes is None else max(self._meter.read().peak_bytes - self._start_bytes, 0)
        finally:
            self._meter.close()
