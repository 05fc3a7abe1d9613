from typing import NamedTuple, TypedDict

STATE_VARIABLE: str
CONFIG_FILE: str
MAGIC: int
MOST_STACKS: int
MOST_SKIP_BYTES: int
MOST_QUERY_BYTES: int
# The enumerations of core/state/layout.h.
EXITED: int
EXECED: int
DETACHED: int
STOP_NO_ROOM: int
STOP_STUCK: int
STOP_ABANDONED: int
COUNT: int
LOOK_AT_CALLER: int
IGNORE: int
UNSEEN_NAMESPACE: int
UNKNOWN_PYTHON: int
TOO_MANY_STACKS: int
UNANSWERED: int
FORKED: int
OPEN_FREE_LISTS: int
TRACEMALLOC: int
TRACES_CLEARED: int
LOST_CHILDREN: int

class Header(TypedDict):
    """Times are those of `time.monotonic_ns`, and 0 where the core has not set them."""

    pid: int
    parent_pid: int
    flags: int
    ending: int
    exit_status: int
    stop_reason: int
    lost_blocks: int
    named_allocators: int
    allocator_refusals: bytes
    start_ns: int
    stop_ns: int
    end_ns: int
    peak_rss_bytes: int
    attached_rss_bytes: int  # 0 unless heapsnap attached to the process
    range_count: int  # of mapped memory

class StateCopy(NamedTuple):
    """All of a state file but its definitions, as values that marshal takes."""

    header: bytes
    counters: bytearray
    history: bytearray
    snapshots: bytearray
    sites: bytearray
    churn: bytearray
    rings: list[bytearray]
    last_stamp: int  # later events may lack earlier ones of other threads

class DamagedStateError(Exception): ...

def encode_config(*, skip_patterns: bytes, allocator_query: bytes, **fields: int) -> bytes:
    """The bytes of an hs_config. Every field is required."""

def read_header(file: int) -> Header | None:
    """None until the core has set the file up."""

def read_definitions(file: int, start_bytes: int, most_bytes: int = ...) -> bytearray: ...
def copy_state(file: int) -> StateCopy:
    """Of a process that no longer changes it; see live_copy for the others."""

def header_of(state: StateCopy) -> Header: ...
def detach(file: int) -> None:
    """Tells the process to stop recording."""

def raise_peak_rss(file: int, size_bytes: int) -> None: ...
