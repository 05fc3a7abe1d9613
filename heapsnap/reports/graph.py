"""The heap over time, drawn in characters as ms_print draws it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.model.profile import TimeUnit

PLAIN, DETAILED, PEAK = ":", "@", "#"
DEFAULT_COLUMNS, DEFAULT_ROWS = 72, 20
# What a bar makes of the marks that are already in its column.
_PAINT = {
    mark: str.maketrans(dict.fromkeys(weaker, mark))
    for mark, weaker in ((PLAIN, " "), (DETAILED, " " + PLAIN), (PEAK, " " + PLAIN + DETAILED))
}
# Each unit, from what amount of the one before it is used, and how many of those it holds.
_UNITS = {
    "B": ("B", [(f"{prefix}B", 1000, 1024) for prefix in "KMGTPEZY"]),
    "i": ("i", [(f"{prefix}i", 1000, 1024) for prefix in "kMGTPEZY"]),
    "ms": ("ms", [("s", 1000, 1000), ("h", 3600, 3600)]),
}


class Bar(NamedTuple):
    time: int
    total_bytes: int
    mark: str


def graph(bars: Sequence[Bar], time_unit: TimeUnit, columns: int, rows: int) -> str:
    top_bytes, end_time = max(bar.total_bytes for bar in bars) or 1, bars[-1].time or 1
    cells = _plot(bars, end_time, [row * (top_bytes / rows) for row in range(1, rows + 1)], columns)
    (top_label, bytes_unit), (end_label, end_unit) = _axis_label(top_bytes, "B"), _axis_label(end_time, time_unit)
    top, *lower = ("".join(row) for row in reversed(list(zip(*cells, strict=True))))
    lines = [
        f"    {bytes_unit:>2}",
        f"{top_label}^{top}",
        *(f"     |{row}" for row in lower),
        f"   0 +{'-' * (columns - 1)}>{end_unit}",
        f"     0{' ' * (columns - 5)}{end_label}",
    ]
    return "\n".join(lines) + "\n"


def _plot(bars: Sequence[Bar], end_time: int, row_bytes: list[float], columns: int) -> list[str]:
    """Each column, from the bottom up."""
    cells = [" " * len(row_bytes)] * columns
    previous = (0, 0, PLAIN)
    for time, total_bytes, mark in bars:
        column = columns - 1 if time == end_time else int(time / end_time * columns)
        drawn = (column, bisect_right(row_bytes, total_bytes), mark)
        if drawn == previous:
            continue
        left, height, left_mark = previous
        for gap in range(left + 1, min(column, columns)) if height else ():
            cells[gap] = cells[gap][: height - 1] + left_mark + cells[gap][height:]
        previous = _, height, _ = drawn
        if column < columns:
            cells[column] = cells[column][:height].translate(_PAINT[mark]) + cells[column][height:]
    return cells


def _axis_label(amount: int, quantity: TimeUnit) -> tuple[str, str]:
    unit, larger_units = _UNITS[quantity]
    if amount < 1000:
        return f"{amount:5}", unit
    scaled: float = amount
    for larger, limit, factor in larger_units:
        if scaled < limit:
            break
        unit, scaled = larger, scaled / factor
    return f"{scaled:5.{3 if scaled < 10 else 2 if scaled < 100 else 1}f}", unit
