from typing import NamedTuple

from heapsnap_ext.collect.state_file import StateCopy

# The kinds of core/state/mapped.h.
MAPPED: int
MAPPED_SHARED: int
SHARED_OBJECT: int
THREAD_STACK: int
ARENA: int
UNCOUNTED: int
LEAST_UNSEEN_BYTES: int

class Resident(NamedTuple):
    """The kernel's counts, in which a shared page counts in full."""

    anonymous_bytes: int
    file_bytes: int
    shared_bytes: int
    peak_bytes: int  # of the sum

class Site(NamedTuple):
    """All that one stack has mapped of one kind, as the process itself last measured it."""

    stack: int  # in the core's numbering
    kind: int
    reserved_bytes: int
    peak_reserved_bytes: int
    resident_bytes: int
    peak_resident_bytes: int
    at_unseen_peak_bytes: int

class Range(NamedTuple):
    start: int
    end: int
    site: int  # an index

class Memory(NamedTuple):
    """An hs_memory, and the ledger's totals."""

    shadow_leaves: int
    hashed_blocks: int
    malloc_granule_bits: int
    is_glibc: bool
    first_break: int
    glibc_break: int
    start_anonymous_bytes: int
    heap_bytes: int
    live_bytes: int  # the heap with its overhead
    peak_live_bytes: int
    peak_ns: int  # when that was, by the monotonic clock
    unseen_bytes: int
    unnamed_bytes: int
    peak_unseen_bytes: int
    peak_with_unseen_bytes: int
    shared_object_bytes: int
    end: Resident  # zeros unless the process has noted its end
    end_profiler_bytes: int
    has_ended: bool
    starts_late: bool  # it had blocks before the session: it is a fork, or heapsnap was attached to it

def read_memory(file: int) -> Memory: ...
def memory_of(state: StateCopy) -> Memory: ...
def read_sites(file: int) -> list[Site]: ...
def sites_of(state: StateCopy) -> list[Site]: ...
def read_ranges(file: int, site_count: int) -> list[Range]:
    """In order. Those that the process was changing meanwhile are left out."""

def write_unseen(file: int, unseen_bytes: int, unnamed_bytes: int) -> None: ...
