from typing import NamedTuple

class Region:
    """One entry of /proc/PID/smaps."""

    start: int
    end: int
    offset: int
    inode: int
    path: bytes
    resident_bytes: int
    anonymous_bytes: int
    exclusive_bytes: int  # that no other process maps
    share_bytes: int  # PSS: each page divided by the number of processes that map it
    huge_shared_bytes: int  # of hugetlbfs, and in none of the above
    is_accessible: bool
    is_shared: bool  # MAP_SHARED
    is_profilers: bool
    is_for_stacks: bool  # it has the flag that MAP_STACK gives since Linux 6.7

class Pages(NamedTuple):
    resident_bytes: int
    exclusive_bytes: int

class Copies(NamedTuple):
    """Of the pages that both a child and its parent have, those that are no longer the same page."""

    by_child_bytes: int
    by_parent_bytes: int  # the child still shares the original with others

def parse_regions(smaps: bytes) -> list[Region]:
    """It also takes the text of /proc/PID/maps, which has no amounts."""

class AddressSpace:
    """Spans are whole pages, and very large ones are sampled. What cannot be read counts as absent, or as zeros."""

    def __init__(self, folder: str) -> None:
        """A process's or a thread's folder in /proc."""

    @property
    def shows_pages(self) -> bool: ...
    @property
    def shows_memory(self) -> bool: ...
    def word_at(self, address: int) -> int: ...
    def pages(self, start: int, end: int) -> Pages: ...
    def glibc_bytes_at(self, start: int, end: int) -> int:
        """The size of the mapping of glibc's malloc that opens this span, or 0."""

    def module_end(self, start: int) -> int:
        """Where the static data ends of the module that is loaded at this address."""

    def copies(self, parent: AddressSpace, start: int, end: int, windows: dict[tuple[int, int], bytearray]) -> Copies:
        """It counts each page's copies in `windows`, by their first address and their number of pages."""
