from heapsnap_ext.collect.address_space import AddressSpace
from heapsnap_ext.collect.mapped_state import Memory

class BlockMap:
    """Rows are (stack, size_bytes, blocks), as `Usage.from_rows` takes them, with stacks in the core's numbering.

    The process may run meanwhile, so a block or two can be missed. A stride of N reads one part in N.
    """

    def __init__(self, space: AddressSpace, memory: Memory) -> None: ...
    def large_spans(self) -> list[tuple[int, int]]:
        """The start and end of each run of pages that large blocks lie in, in order."""

    def untouched_bytes(self) -> int:
        """Of large blocks, what is not resident."""

    def pinned(self, spans: list[tuple[int, int]], stride: int, *, trims_tops: bool) -> list[tuple[int, int, int]]:
        """The resident free bytes in allocators' spans, each for the next live block above it.

        Unless the allocator trims them, the free top of a span is its last block's.
        """

    def in_copied_pages(self, windows: dict[tuple[int, int], bytearray], stride: int) -> list[tuple[int, int, int]]:
        """The bytes of blocks in the windows of `AddressSpace.copies`, once for each copy."""
