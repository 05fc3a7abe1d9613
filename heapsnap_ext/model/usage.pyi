from array import array
from collections.abc import Iterable, Iterator

class Usage:
    """Rows of (stack, size_bytes, count), which may be negative. Never changed once made.

    Every operation returns rows sorted by stack, each stack once, without rows of zeros.
    """

    stacks: array[int]  # type code I
    sizes: array[int]  # q
    counts: array[int]  # q
    def __init__(
        self, stacks: array[int] | None = None, sizes: array[int] | None = None, counts: array[int] | None = None
    ) -> None: ...
    @staticmethod
    def from_rows(rows: Iterable[tuple[int, int, int]]) -> Usage: ...
    @staticmethod
    def sum(parts: Iterable[Usage], less: Iterable[Usage] = ()) -> Usage: ...
    def __add__(self, other: Usage) -> Usage: ...
    def __sub__(self, other: Usage) -> Usage: ...
    def __neg__(self) -> Usage: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[int, int, int]]: ...
    @property
    def total_bytes(self) -> int: ...
    @property
    def total_count(self) -> int: ...
    @property
    def stack_limit(self) -> int:
        """One more than the highest stack."""

    def regroup(self, groups: array[int]) -> Usage:
        """Sums the rows by `groups[stack]`, which takes the stack's place."""
