from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from heapsnap.model.stacks import StackTableBuilder
from heapsnap_ext.collect.stack_paths import Role

# The places of owner 0.
CUT: int
UNKNOWN: int
IMPORT: int
INTERPRETER: int

class PythonFunction(NamedTuple):
    name: bytes
    file: bytes

class NativeModule(NamedTuple):
    path: bytes
    build_id: bytes
    size_bytes: int
    mtime_ns: int
    first_address: int  # places count from it

Owner: TypeAlias = PythonFunction | NativeModule | None

class CoreFrame(NamedTuple):
    owner: int  # an index into `Definitions.owners`
    place: int  # an address in a module, or a line in a function's file

class FrameMeaning(NamedTuple):
    frame_ids: Sequence[int]  # the profile's, outermost first; never empty
    innermost_count: int  # how many of them stay when the frame ends a stack
    role: Role

class SignalledChild(NamedTuple):
    pid: int
    reaped_ns: int
    wait_status: int

class Definitions:
    """One process's definitions so far."""

    builder: StackTableBuilder
    owners: list[Owner]
    frames: list[CoreFrame]
    labels: list[str]
    children: list[SignalledChild]
    scans: list[bytes]  # for scan_result.Scan, oldest first
    command: bytes
    size_bytes: int  # fed so far
    def __init__(
        self,
        builder: StackTableBuilder,
        depth: int,
        describe: Callable[[list[Owner], list[CoreFrame]], list[FrameMeaning]],
    ) -> None:
        """`describe` is asked once about each frame that a stack uses."""

    @property
    def nodes(self) -> array[int]:
        """The profile's stack for each of the core's. Entries change when a thread is named or a stack is restored."""

    @property
    def cuts_coarsely(self) -> bool:
        """Some cut stacks keep as few as three quarters of the depth."""

    @property
    def shortened_count(self) -> int:
        """So many stacks came when the tree was full, and have only their innermost frames."""

    def feed(self, data: bytes | bytearray) -> None:
        """The log's next bytes, which may end anywhere."""

    def restore(self, stacks: Iterable[int]) -> None:
        """Gives those of the core's stacks that were shortened all their frames."""
