from heapsnap_ext.model.usage import Usage

STARTED: int
UNKNOWN_PYTHON: int
NO_ROOM: int
NOT_PATCHED: int
ALL_THREADS: int
ONE_THREAD: int
COUNTS_ONLY: int

class Tally:
    """The ledger at one instant."""

    time: int
    elapsed_ns: int
    heap_bytes: int
    extra_bytes: int
    mapped_bytes: int
    unseen_bytes: int
    rss_bytes: int
    peak_bytes: int  # useful ones
    live_blocks: int
    allocated_bytes: int
    allocated_blocks: int
    has_lost_blocks: bool
    has_caveats: bool  # that may hide blocks
    usage: Usage  # by the core's stack numbers; only if it was wanted

def new_file() -> int:
    """The descriptor of an empty file in memory, or the negated error number."""

def start(config: bytes, file: int, scope: int) -> int: ...
def stop(is_forked: bool = False) -> None: ...
def count_only() -> None: ...
def reset_peak() -> bool: ...
def scan() -> None: ...
def tally(label: bytes | None = None, wants_usage: bool = False, copy_file: int = -1) -> Tally | None:
    """With a label, it also takes a named snapshot. An empty `copy_file` gets the state, without its definitions.

    None if the session has stopped, or has too many labels.
    """
