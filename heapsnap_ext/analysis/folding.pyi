from array import array

from heapsnap_ext.model.usage import Usage

class FoldedTree:
    """The stacks with only the frames that rank as high as all their callers, or for which `shown` is set.

    A run of other frames becomes one node, whose frame id is that of its outermost frame plus the number of frames.
    Frames of rank 0 are left out, and so are callers that all rank lower. Below a frame that has a rank in
    `ranks_in_loop`, that rank is enough.
    """

    parents: array[int]
    frame_ids: array[int]
    nodes: array[int]  # by stack: its innermost frame, unfolded, under its folded callers
    def __init__(
        self, parents: array[int], frame_ids: array[int], ranks: bytes, ranks_in_loop: bytes, shown: bytes
    ) -> None: ...

def stacks_ending_at(parents: array[int], frame_ids: array[int], wanted: array[int]) -> array[int]:
    """Each stack, cut after the innermost call of the frame `wanted[stack]`; 0 if it has none."""

def sums_with_callees(parents: array[int], usage: Usage) -> array[int]:
    """For each stack, its bytes and those of all the stacks that begin with it."""
