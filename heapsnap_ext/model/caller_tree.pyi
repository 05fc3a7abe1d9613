from array import array

from heapsnap_ext.model.usage import Usage

class CallerTree:
    """Node 0 is the root. A frame is shown as `stand_ins[frame_id]`, so frames that share a stand-in share a node."""

    def __init__(self, parents: array[int], frame_ids: array[int], stand_ins: array[int], usage: Usage) -> None: ...
    def node(self, index: int) -> tuple[int, int, int]:
        """Its frame id, bytes and blocks."""

    def children(self, index: int) -> range:
        """Largest first."""

    def outline(self, threshold_bytes: int, levels: int = ...) -> tuple[array[int], array[int], array[int]]:
        """The number of children, the bytes and the frame id of each node, parents first.

        Siblings below the threshold become one leaf, placed by their sum, with minus their number as its frame id.
        """
