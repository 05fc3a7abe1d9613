from array import array
from collections.abc import Sequence
from typing import Any

class FramePool:
    frames: list[Any]  # it only grows
    def __init__(self, frame_type: type, kinds: Sequence[int]) -> None: ...
    def add(self, texts: list[str], column: array[int]) -> array[int]:
        """Each of a file's frames as an index into `frames`. Raises ValueError for a damaged column."""
