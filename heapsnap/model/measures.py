"""The figures that a process has by stack. One row here takes one to top, diff, check, the page and the exports."""

from __future__ import annotations

from typing import Literal, NamedTuple

from heapsnap.model.caveats import Hides

# Keys of `Process.measures` that add to other measures, and are not ranked by themselves.
LIFETIME = "lifetime"  # estimated from a sample: nanoseconds, summed; blocks that stay live until the end
HELD = "held"  # what is live at the end, on stacks that are labelled with its holder and type
HELD_AT_PEAK = "held_at_peak"  # the same, from the scan that was nearest to the peak


class Measure(NamedTuple):
    name: str  # the value of --by, and the end of a budget's option
    noun: str  # for a sentence, as in "peak heap"
    title: str  # above a table
    bytes_field: str  # in JSON and CSV
    count_field: str
    bytes_heading: str
    count_heading: str
    when: Literal["peak", "end", "run"]  # the moment that it describes, or the whole run
    key: str = ""  # in `Process.measures`; empty for the live blocks of a snapshot
    is_count: bool = False  # rows are ranked, compared and limited by their counts, not their bytes
    hidden_by: Hides = Hides.SUMS  # the caveats under which its budget cannot pass
    has_budget: bool = False
    counted: str = "block"  # what its counts count
    if_absent: str = "record it again with `heapsnap run`"


_LIVE = "live_bytes", "live_blocks", "Live", "Blocks"
_ALLOCATED = "Allocated over the whole run, freed or not", "allocated_bytes", "allocations", "Allocated", "Allocations"

# fmt: off
_ROWS = (
    Measure("peak", "peak heap", "Live", *_LIVE, "peak", hidden_by=Hides.PEAK, has_budget=True),
    Measure("end", "heap at the end", "Live", *_LIVE, "end", hidden_by=Hides.END, has_budget=True),
    Measure("allocations", "allocations", *_ALLOCATED, "run", "allocated", is_count=True, has_budget=True),
    Measure("allocated", "bytes allocated", *_ALLOCATED, "run", "allocated", has_budget=True),
    Measure("temporary", "temporary allocations", "Freed before their thread allocated again",
            "temporary_bytes", "temporary_allocations", "Allocated", "Temporary", "run", "temporary",
            is_count=True, has_budget=True),
    Measure("regrown", "bytes copied by growing buffers", "Copied while buffers grew step by step",
            "regrown_bytes", "regrown_steps", "Copied", "Steps", "run", "regrown", has_budget=True, counted="step"),
    Measure("lost", "lost memory", "Lost at the end, with nothing pointing to it",
            "lost_bytes", "lost_blocks", "Lost", "Blocks", "end", "lost", hidden_by=Hides.LOST, has_budget=True,
            if_absent="record it with --holders=always"),
    Measure("pinned", "pinned memory", "Free but resident at the end, kept from the system by live blocks",
            "pinned_bytes", "pinning_blocks", "Pinned", "Blocks", "end", "pinned", has_budget=True),
    Measure("copied", "pages copied after a fork", "A parent's blocks, in pages that forked children copied",
            "copied_bytes", "copied_blocks", "Copied", "Blocks", "peak", "copied"),
    Measure("unseen", "memory outside the heap", "Resident, and in no block of a recorded allocator",
            "unseen_bytes", "mappings", "Resident", "Mappings", "peak", "unseen", counted="mapping"),
    Measure("shared", "shared memory", "Resident shared memory, at its most, where it was first mapped",
            "shared_bytes", "mappings", "Resident", "Mappings", "peak", "shared", counted="mapping"),
    Measure("stacks", "thread stacks", "Resident in the stacks of threads, at its most, where they were started",
            "stack_bytes", "stacks", "Resident", "Stacks", "peak", "thread_stacks", counted="stack",
            if_absent="its threads' stacks were too small to measure"),
)
# fmt: on
MEASURES = {measure.name: measure for measure in _ROWS}
