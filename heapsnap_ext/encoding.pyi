from array import array
from collections.abc import Iterable, Iterator

def varints(*values: int) -> bytes:
    """Seven bits a byte, lowest first, as in protocol buffers."""

def difference_varints(values: array[int]) -> bytes:
    """Each value less the one before it, as a zigzag varint. The type code is I or q."""

def spell_stacks(
    parents: array[int], frame_ids: array[int], words: list[bytes], stacks: Iterable[int], innermost_first: bool = False
) -> Iterator[bytes]:
    """For each stack, the words of its frames, joined. One more word, the last, stands for the empty stack."""

def protobuf_field(number: int, payload: bytes) -> bytes:
    """A length-delimited field."""
