from array import array

def strongest_frames(
    parents: array[int], frame_ids: array[int], ranks: bytes, no_frame: int, restarts: bytes | None = None
) -> array[int]:
    """For each stack, its innermost frame of the highest rank. `no_frame` stands outside every stack.

    A frame with `restarts[frame_id]` set puts its callers out of the contest.
    """

def blame_direct_callers(
    blamed: array[int], parents: array[int], frame_ids: array[int], wanted: bytes, wrappers: bytes
) -> None:
    """Blames a wanted frame for the stacks in which it calls nothing but wrappers."""

def common_values(keys: array[int], values: array[int], limit: int) -> dict[int, int]:
    """Each key that always comes with one and the same value, other than itself. Keys are below `limit`."""

def distinct(values: array[int], limit: int) -> list[int]:
    """The values, which are all below `limit`, in order and each once."""

def translate(values: array[int], table: array[int]) -> array[int]:
    """`table[value]` for each value."""

def first_of_each(classes: array[int] | None, wanted: array[int]) -> array[int]:
    """For each wanted index, one more than the first index of its class (its own, without classes); else 0."""

def largest(values: array[int], limit: int, ignore_sign: bool = False) -> list[int]:
    """The indices of the largest values, largest first, and in order among equals."""

def keep_where_equal(values: array[int], keys: array[int], key: int, otherwise: int) -> None:
    """Replaces each value that has another key with `otherwise`."""
