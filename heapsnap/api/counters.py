"""Counts events in the running interpreter, in the manner of PAPI."""

from __future__ import annotations

import os
from collections.abc import Mapping, MutableMapping
from typing import Self

from heapsnap.api.calls import api_call
from heapsnap.api.events import Event, EventKind
from heapsnap.api.own_session import Meter
from heapsnap.api.perf_events import PerfCounter, check_available
from heapsnap.errors import HeapsnapError


class Counts(dict[str, int]):
    """Values by event name, in lower case. An `Event`, or a name in another case, finds them too."""

    def __missing__(self, key: Event | str) -> int:
        name = str(Event(key))
        if name not in self:
            raise KeyError(key)
        return self[name]


class Counters:
    """Counts events, by default the heap's, in all threads. Any number may run at once, with or without a tracer."""

    @api_call
    def __init__(self, *events: Event | str | int) -> None:
        wanted = map(Event, events) if events else (event for event in Event if event.kind == EventKind.HEAP)
        self.events = tuple(dict.fromkeys(wanted))
        for event in self.events:
            check_available(event)
        self._names = [str(event) for event in self.events]
        self._meter: Meter | None = None
        self._perf: dict[str, PerfCounter] = {}
        self._pid = 0  # of the process that counts; 0 while stopped
        self._latest = self._zero = dict.fromkeys(self._names, 0)

    @property
    def is_counting(self) -> bool:
        return self._pid == os.getpid()

    @api_call
    def start(self) -> Self:
        """Counts from zero."""
        self._close()
        try:
            if any(event.kind == EventKind.HEAP for event in self.events):
                self._meter = Meter()
            for event in self.events:
                if event.kind != EventKind.HEAP:
                    self._perf[str(event)] = PerfCounter(event)
        except BaseException:
            self._close()
            raise
        self._pid = os.getpid()
        self.reset()
        return self

    @api_call
    def read(self) -> Counts:
        """The counts since the start or the last reset. After the stop they stay as they were."""
        latest = self._update()
        return Counts({name: latest[name] - self._zero[name] for name in self._names})

    @api_call
    def reset(self) -> None:
        self._zero = self._update()

    @api_call
    def accum(self, totals: Mapping[str, int]) -> Counts:
        """Adds the counts to `totals`, in place if it can change, returns the sum, and resets."""
        sums = Counts({str(Event(name)): total for name, total in totals.items()})
        for name, count in self.read().items():
            sums[name] = sums.get(name, 0) + count
        self._zero = self._latest
        if isinstance(totals, MutableMapping):
            totals.update({name: sums[name] for name in totals} if len(totals) == len(sums) else sums)
        return sums

    @api_call
    def stop(self) -> Counts:
        """Returns the final counts."""
        try:
            return self.read()
        finally:
            self._close()

    def _update(self) -> dict[str, int]:
        if self._pid and not self.is_counting:
            raise HeapsnapError("These counters belong to the parent process; start them again after a fork.")
        if self._pid:
            latest = {name: counter.read() for name, counter in self._perf.items()}
            self._latest = latest | self._meter.read()._asdict() if self._meter else latest
        return self._latest

    def _close(self) -> None:
        self._pid = 0
        while self._perf:
            self._perf.popitem()[1].close()
        if self._meter:
            self._meter.close()
            self._meter = None

    @api_call
    def __enter__(self) -> Self:
        return self.start()

    @api_call
    def __exit__(self, *exception: object) -> None:
        if self.is_counting:
            self.stop()
