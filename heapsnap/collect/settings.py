"""What to record. The command line, the API and the core all take their options and defaults from here."""

import os
from contextlib import suppress
from typing import Literal, NamedTuple

from heapsnap.allocators.query import core_query
from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import state_file

MAX_DEPTH = 1024
MIN_SNAPSHOTS, MAX_SNAPSHOTS = 10, 1000
# The core keeps a few frames more than are shown: those below main, operator new's and the allocation functions'.
_SPARE_FRAMES, _SPARE_FRAMES_FOR_ALLOC_FNS = 5, 16
_MOST_ALLOCATORS = 32
_CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


class Settings(NamedTuple):
    depth: int = 128
    time_unit: Literal["B", "ms", "i"] = "B"
    max_snapshots: int = 100
    max_stacks: int = 2_200_000  # so many keep the supervisor under 1 GiB
    sample_bytes: int = 0
    native: bool = False
    tracer: Literal["hooks", "tracemalloc"] = "hooks"
    holders: Literal["end", "always", "no"] = "end"
    heap: bool = True
    heap_admin_bytes: int = 8
    alignment_bytes: int = 16
    stacks: bool = False
    pages_as_heap: bool = False
    alloc_fns: tuple[str, ...] = ()
    ignore_fns: tuple[str, ...] = ()
    allocators: tuple[str, ...] = ()
    trace_children: bool = True
    skip_children: tuple[str, ...] = ()
    no_source: bool = False

    def check(self) -> None:
        if self.pages_as_heap and (self.stacks or self.sample_bytes or not self.heap):
            other = "--stacks=yes" if self.stacks else "--sample" if self.sample_bytes else "--heap=no"
            raise HeapsnapError(f"--pages-as-heap=yes cannot be used with {other}; leave one out.")
        if self.stacks and self.sample_bytes:
            raise HeapsnapError("--stacks=yes measures at every allocation, so it cannot be used with --sample.")
        if self.alignment_bytes & (self.alignment_bytes - 1):
            raise HeapsnapError(f"--alignment must be a power of two, which {self.alignment_bytes} is not.")
        if self.allocators and (self.sample_bytes or self.pages_as_heap):
            other = "--sample" if self.sample_bytes else "--pages-as-heap=yes"
            raise HeapsnapError(f"--allocator counts every block, so it cannot be used with {other}; leave one out.")
        if self.allocators and (
            len(self.allocators) > _MOST_ALLOCATORS or len(core_query(self.allocators)) > state_file.MOST_QUERY_BYTES
        ):
            raise HeapsnapError("--allocator was given too many functions; name only those that the program calls.")
        if len(self._skip_patterns()) > state_file.MOST_SKIP_BYTES:
            raise HeapsnapError(f"The patterns of --trace-children-skip exceed {state_file.MOST_SKIP_BYTES} bytes.")

    def for_core(self, root_pid: int) -> bytes:
        """The core's hs_config, with this process as the supervisor."""
        return state_file.encode_config(
            sample_bytes=self.sample_bytes,
            depth=self.depth + _SPARE_FRAMES + _SPARE_FRAMES_FOR_ALLOC_FNS * bool(self.alloc_fns),
            max_snapshots=self.max_snapshots,
            max_stacks=self.max_stacks,
            heap_admin_bytes=self.heap_admin_bytes,
            alignment_bytes=self.alignment_bytes,
            supervisor_pid=os.getpid(),
            root_pid=root_pid,
            by_wall_time=self.time_unit != "B",
            heap=self.heap,
            stacks=self.stacks,
            pages_as_heap=self.pages_as_heap,
            native=self.native,
            trace_children=self.trace_children,
            has_ignore_fns=bool(self.ignore_fns),
            beside_tracemalloc=self.tracer == "tracemalloc",
            cycles_are_synchronised=_cycles_are_synchronised(),
            holders=("no", "end", "always").index(self.holders),  # as enum hs_holders
            skip_patterns=self._skip_patterns(),
            allocator_query=core_query(self.allocators) if self.heap and not self.pages_as_heap else b"",
        )

    def _skip_patterns(self) -> bytes:
        return b"".join(os.fsencode(pattern) + b"\0" for pattern in self.skip_children if pattern)


def _cycles_are_synchronised() -> bool:
    """The kernel keeps time by the cycle counter only while all processors' counters agree."""
    with suppress(OSError), open(_CLOCK_SOURCE, "rb") as file:
        return file.read().strip() == b"tsc"
    return False
