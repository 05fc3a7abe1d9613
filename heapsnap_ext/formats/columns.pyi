from array import array
from collections.abc import Iterable, Iterator

from heapsnap.model import Frame

def to_steps(column: array[int], previous: int) -> int:
    """Replaces each value by its difference from the one before, modulo 2**32. Returns the last value."""

def from_steps(parts: list[array[int]]) -> None:
    """Undoes `to_steps` in consecutive parts of a column."""

def fill_parts(chunks: Iterator[bytes], template: array[int], lengths: Iterable[int]) -> list[array[int]]:
    """Arrays of the template's type and of these lengths, none negative, filled from consecutive bytes."""

def pack_frames(frames: list[Frame]) -> tuple[list[str], array[int]]:
    """The distinct texts, and six integers for each frame."""
