from array import array

from heapsnap_ext.usage import Usage

def sum_by_frame(
    parents: array[int], frame_ids: array[int], groups: array[int], usage: Usage, all_frames: bool
) -> Usage:
    """Sums by the group of each stack's innermost frame, or once for each group in the stack.

    `groups` has an entry for each frame, and a last one for the empty stack.
    """

def select_stacks(parents: array[int], frame_ids: array[int], marks: bytes, usage: Usage) -> Usage:
    """The rows whose innermost frame has the mark 1, or that have a frame with the mark 2 anywhere."""
