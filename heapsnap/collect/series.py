"""Readings over time, of which a bounded and evenly spread number are kept."""

from __future__ import annotations

from typing import Generic, TypeVar

from heapsnap.model.footprint import value_at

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
        return int(value_at(self.readings, clock_ns))
