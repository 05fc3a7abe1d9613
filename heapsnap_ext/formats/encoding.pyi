from array import array
from collections.abc import Iterable, Iterator

def varints(*values: int) -> bytes:
    """Seven bits a byte, lowest first, as in protocol buffers."""

def difference_varints(values: array[int]) -> bytes:
    """Each value less the one before it, as a zigzag varint. The type code is I or q."""

def spell_stacks(
    parents: array[int], frame_ids: array[int], words: list[bytes], separator: bytes, stacks: Iterable[int]
) -> Iterator[bytes]:
    """For each stack, its frames' words, outermost first. One more word, the last, stands for the empty stack."""

def protobuf_field(number: int, payload: bytes) -> bytes:
    """A length-delimited field."""
