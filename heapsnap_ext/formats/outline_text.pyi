from array import array
from collections.abc import Callable, Mapping

_Outline = tuple[array[int], array[int], array[int], Mapping[int, bytes]]

def write_massif_tree(write: Callable[[bytearray], object], outline: _Outline) -> None: ...
def draw_tree(write: Callable[[bytearray], object], outline: _Outline, total_bytes: int, threshold: float) -> None:
    """Siblings below `threshold` percent of the total are summed in a line after the others."""
