from array import array
from enum import IntEnum

from heapsnap_ext.model.usage import Usage

class Mark(IntEnum):
    """Where in a stack a frame has to be for `select_stacks`."""

    INNERMOST = 1
    ANYWHERE = 2

def sum_by_frame(
    parents: array[int], frame_ids: array[int], groups: array[int], usage: Usage, all_frames: bool
) -> Usage:
    """Sums by the group of each stack's innermost frame, or once for each group in the stack.

    `groups` has an entry for each frame, and a last one for the empty stack.
    """

def select_stacks(parents: array[int], frame_ids: array[int], marks: bytes, usage: Usage) -> Usage:
    """The rows whose stacks have a marked frame. `marks` has a Mark or 0 for each frame, then one for no frame."""
