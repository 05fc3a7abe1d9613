"""Readings over time, of which a bounded and evenly spread number are kept."""

from __future__ import annotations

from bisect import bisect_left
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Readings(Generic[_Value]):
    def __init__(self, limit: int) -> None:
        self.readings: list[tuple[int, _Value]] = []  # a clock and a value; the latest is always kept
        self._limit = limit
        self._spacing_ns = 0

    def add(self, clock_ns: int, value: _Value) -> None:
        readings = self.readings
        if len(readings) > 1 and readings[-1][0] - readings[-2][0] < self._spacing_ns:
            readings.pop()
        if len(readings) >= self._limit:
            del readings[1::2]
            self._spacing_ns = (clock_ns - readings[0][0]) // len(readings)
        readings.append((clock_ns, value))


class Series(Readings[int]):
    def at(self, clock_ns: int) -> int:
        """On a straight line between the nearest readings."""
        index = bisect_left(self.readings, (clock_ns,))
        if index in (0, len(self.readings)):
            return self.readings[index and -1][1]
        (before_ns, before), (after_ns, after) = self.readings[index - 1 : index + 1]
        return before + (after - before) * (clock_ns - before_ns) // (after_ns - before_ns)
