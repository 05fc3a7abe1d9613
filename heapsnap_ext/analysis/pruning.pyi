from array import array

from heapsnap_ext.model.usage import Usage

def scatter(values: array[int], places: array[int], into: array[int]) -> None:
    """Stores each value but 0 at its place."""

class Pruner:
    """A frame is shown as `stand_ins[frame_id]`, and a stack is blamed on `groups[stack]`."""

    def __init__(
        self, parents: array[int], frame_ids: array[int], stand_ins: array[int], groups: array[int], group_limit: int
    ) -> None: ...
    def weigh(self, usage: Usage, scale: float) -> None:
        """Adds the rows' positive sizes, scaled, to the weights of their stacks."""

    def prune(self, threshold: float) -> tuple[array[int], array[int], array[int], array[int]]:
        """The parents, frame ids and groups of a tree of the branches that weigh more, and each stack's place in it.

        A lighter stack hangs from its innermost caller that is kept, as a marker and then its group. The marker's
        frame id follows the real ones, and the groups' ids follow that. A light group is left off, and becomes group 0.
        """
