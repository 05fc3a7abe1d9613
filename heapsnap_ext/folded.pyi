from array import array
from collections.abc import Callable

from heapsnap_ext.usage import Usage

def write_lines(
    write: Callable[[bytearray], object],
    parents: array[int],
    frame_ids: array[int],
    names: list[bytes],
    no_name: bytes,
    usage: Usage,
) -> None:
    """Writes `root;...;leaf BYTES` for each row above 0 bytes. `no_name` stands for the empty stack."""
