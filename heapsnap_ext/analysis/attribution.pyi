from array import array

def strongest_frames(parents: array[int], frame_ids: array[int], ranks: bytes, no_frame: int) -> array[int]:
    """For each stack, its innermost frame of the highest rank. `no_frame` stands outside every stack."""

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
