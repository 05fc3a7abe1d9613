from array import array

from heapsnap_ext.model.usage import Usage

def find_rises(
    changes: list[Usage], positions: list[float], groups: array[int], group_limit: int, min_count: int, min_bytes: int
) -> list[tuple[int, int, int, float, float, float, float]]:
    """A rise is a change after which a group never falls back to where it was. Group 0 is left out.

    For each group with at least `min_count` rises: the group; its bytes at the end, less up to three rises that each
    dwarf the rest, which must come to `min_bytes`; its rises in the second half; the mean of the bytes that it held
    only in passing; the positions (from 0 to 1) of its first and last rise; and the longest distance between two.
    """
