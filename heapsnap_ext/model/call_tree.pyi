from array import array

from heapsnap_ext.model.usage import Usage

class CallTreeBuilder:
    parents: array[int]
    frame_ids: array[int]
    def child(self, parent: int, frame_id: int) -> int: ...
    def twin(self, node: int) -> int:
        """A new node with the same path, which `child` never returns."""

    def graft(self, parents: array[int], frame_ids: array[int], chains: list[list[int]] | list[int]) -> array[int]:
        """Copies a tree, with `chains[frame_id]`, one frame or a list, in each frame's place. Gives the new indices."""

def check_tree(parents: array[int], frame_ids: array[int], frame_count: int) -> None:
    """Raises ValueError unless the columns form a tree over so many frames."""

def deepest(parents: array[int], frame_ids: array[int], frame_count: int) -> int:
    """The depth of the deepest stack, after `check_tree`."""

def bytes_below_frames(parents: array[int], frame_ids: array[int], frame_count: int, usage: Usage) -> array[float]:
    """For each frame, the bytes of the stacks that pass through it, once for each time. One pass over the tree."""

def trim_innermost(parents: array[int], frame_ids: array[int], unwanted: bytes) -> array[int]:
    """Each stack without its innermost run of frames for which `unwanted[frame_id]` is set; one frame always stays."""

def without_callers(parents: array[int], frame_ids: array[int], outermost: bytes) -> array[int]:
    """The parents of a tree in which the frames with `outermost[frame_id]` set have no callers."""
