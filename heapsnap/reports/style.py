"""How text reports look on a given stream."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple, TextIO

_MIN_WIDTH = 30
BARS = "▁▂▃▄▅▆▇█"


class Style(NamedTuple):
    width: int = 80
    colour: bool = False
    full_names: bool = False  # never shorten a name, a path or a source line, even if the row then wraps

    @classmethod
    def of(cls, stream: TextIO, *, full_names: bool = False) -> Style:
        is_terminal = stream.isatty()
        columns = os.environ.get("COLUMNS", "")
        width = int(columns) if columns.isdecimal() else 0
        if not width and is_terminal:
            width = os.get_terminal_size(stream.fileno()).columns
        colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(max(width or 80, _MIN_WIDTH), colour, full_names)

    def strong(self, text: str) -> str:
        return self._paint("1", text)

    def faint(self, text: str) -> str:
        return self._paint("2", text)

    def alarming(self, text: str) -> str:
        return self._paint("1;31", text)

    def place(self, text: str) -> str:
        return self._paint("36", text)

    def _paint(self, code: str, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and text else text


def resample(values: Sequence[int], positions: Sequence[float], count: int) -> list[int]:
    """The highest value in each of `count` equal parts of positions from 0 to 1. A value lasts until the next."""
    parts, index, latest = [], 0, 0
    for part in range(1, count + 1):
        inside = []
        while index < len(values) and (positions[index] * count <= part or part == count):
            inside.append(latest := values[index])
            index += 1
        parts.append(max(inside, default=latest))
    return parts


def sparkline(values: Sequence[int]) -> str:
    """One bar for each value, from the lowest to the highest."""
    low, high = min(values, default=0), max(values, default=0)
    if low == high:
        return BARS[3 if high else 0] * len(values)
    return "".join(BARS[round((value - low) * (len(BARS) - 1) / (high - low))] for value in values)
