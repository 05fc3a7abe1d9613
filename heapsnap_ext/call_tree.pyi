from array import array

class CallTreeBuilder:
    parents: array[int]
    frame_ids: array[int]
    def child(self, parent: int, frame_id: int) -> int: ...
    def graft(self, parents: array[int], frame_ids: array[int], chains: list[list[int]]) -> array[int]:
        """Copies a tree, with `chains[frame_id]` in each frame's place, and returns each node's new index."""
