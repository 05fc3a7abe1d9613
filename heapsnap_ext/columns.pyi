from array import array

def to_steps(column: array[int]) -> None:
    """Replaces each value by its difference from the one before, modulo 2**32."""

def from_steps(column: array[int]) -> None:
    """Undoes `to_steps`."""
