"""Builds profiles by hand.

A heap is a dict from stack to bytes, or to (bytes, blocks). A stack is a tuple of frames or a string such as
"main;load app.c:12;grow", outermost first, in which a frame is a function and, optionally, its file and line.
"""

import re
from array import array
from dataclasses import replace

from heapsnap.model import (
    Ending,
    EndingKind,
    FailedAllocation,
    Frame,
    FrameKind,
    MappedSite,
    Process,
    Profile,
    Snapshot,
    StackTableBuilder,
    Usage,
)
from heapsnap.model.caveats import Caveat, CaveatKind, note
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading, MappedReading
from heapsnap.model.frame import CUT_FRAME

MS = 1_000_000


def frame(text):
    function, file, line = re.fullmatch(r"(.*?)(?: (\S+):(\d+))?", text, re.DOTALL).groups()
    if file and file.endswith(".py"):
        return Frame(function, file, int(line), kind=FrameKind.PYTHON)
    return Frame(function, file or "", int(line or 0), module="/home/me/prog" if file else "")


class ProfileBuilder:
    def __init__(self):
        self.stacks = StackTableBuilder()
        self.processes = []

    def stack(self, stack):
        return self.stacks.add(map(frame, stack.split(";")) if isinstance(stack, str) else stack)

    def usage(self, heap):
        if isinstance(heap, Usage):
            return heap
        return Usage.from_rows(
            (self.stack(stack), *(size if isinstance(size, tuple) else (size, 1))) for stack, size in heap.items()
        )

    def process(
        self, *heaps, at_ms=None, labels=None, allocated=None, extra_per_block=0, rss_bytes=0, notes=(), **fields
    ):
        """Adds a process with a snapshot for each heap, by default 1 ms apart. `labels` is by snapshot number."""
        at_ms = at_ms or range(len(heaps))
        snapshots, previous, grown, time = [], Usage(), [], 0
        for number, (heap, ms) in enumerate(zip(heaps, at_ms, strict=True)):
            usage = self.usage(heap)
            changes = usage - previous
            time += sum(map(abs, changes.sizes)) + extra_per_block * sum(map(abs, changes.counts))
            if allocated is None:
                grown += [(stack, size, max(count, 1)) for stack, size, count in changes if size > 0]
            snapshot = Snapshot(
                time=time,
                elapsed_ns=int(ms * MS),
                heap_bytes=usage.total_bytes,
                extra_bytes=extra_per_block * usage.total_count,
                rss_bytes=rss_bytes,
                label=(labels or {}).get(number, ""),
                stacks=self.stacks.table,
                changes=changes,
                base=snapshots[-1] if snapshots else None,
            )
            snapshots.append(snapshot)
            previous = usage
        measures = {key: self.usage(heap) for key, heap in fields.pop("measures", {}).items()}
        defaults = {
            "caveats": tuple(map(note, notes)),
            "pid": 100 + len(self.processes),
            "parent": 0 if self.processes else None,
            "command": ("./prog",),
            "ending": Ending(EndingKind.EXITED, 0),
            "start_ns": snapshots[0].elapsed_ns,
            "peak_rss_bytes": rss_bytes,
        }
        process = Process(
            snapshots=tuple(snapshots),
            peak=max(snapshots, key=lambda snapshot: snapshot.total_bytes),
            end=snapshots[-1],
            measures={"allocated": Usage.from_rows(grown) if allocated is None else self.usage(allocated)} | measures,
            **defaults | fields,
        )
        self.processes.append(process)
        return process

    def profile(self, **fields):
        return Profile(stacks=self.stacks.table, processes=tuple(self.processes), **fields)


def profile_of(*heaps, sources=None, **process_fields):
    """One process, with a snapshot for each heap."""
    builder = ProfileBuilder()
    builder.process(*heaps, **process_fields)
    return builder.profile(sources=sources or {})


def empty_profile():
    return profile_of({})


def heap_of(snapshot):
    """Bytes by stack, spelled with function names alone."""
    heap = {}
    for stack, size_bytes, _ in snapshot.usage:
        names = ";".join(frame.name for frame in snapshot.stacks.traceback(stack))
        heap[names] = heap.get(names, 0) + size_bytes
    return heap


def many_stacks(levels=18, snapshots=100):
    """2**levels blocks of 100 bytes, never freed, each from its own path through levels of two call sites."""
    builder = ProfileBuilder()
    leaves = [builder.stack("main many.c:90")]
    for level in range(levels):
        sites = [builder.stacks.frame_id(frame(f"a{level} many.c:{2 * level + side + 2}")) for side in (0, 1)]
        leaves = [builder.stacks.tree.child(parent, site) for parent in leaves for site in sites]
    site = builder.stacks.frame_id(frame("leaf many.c:1"))
    leaves = array("I", [builder.stacks.tree.child(parent, site) for parent in leaves])

    def blocks(count):
        return Usage(leaves[:count], array("q", [100]) * count, array("q", [1]) * count)

    heaps = [blocks(len(leaves) * number // (snapshots - 1)) for number in range(snapshots)]
    builder.process(*heaps, allocated=heaps[-1], extra_per_block=20, command=("./many",))
    return builder.profile()


def many_processes(count=2000, snapshots=5):
    """A shell that runs short processes one after another. Child N peaks at (snapshots - 2) * 1000 + N bytes."""
    builder = ProfileBuilder()
    builder.process({}, {"main;read": 500}, {"main;read": 500}, at_ms=[0, 0.5, count + 2], command=("sh", "build.sh"))
    for child in range(1, count + 1):
        heaps = [{"main;parse": 1000 * step, f"main;job{child % 50}": child} for step in range(1, snapshots - 1)]
        at_ms = [child + step / (2 * snapshots) for step in range(snapshots)]
        builder.process({}, *heaps, {"main;leak": 10}, at_ms=at_ms, command=("cc", f"{child}.c"))
    return builder.profile()


def everything():
    """Two processes that use every field of the model, with text that is hard to store."""
    odd = Frame("a;b\n\x1b[31m\udcff é", "/src/\udce9.c", 7, "/lib/libodd.so", (1 << 64) - 1, FrameKind.INLINED)
    stripped = Frame("", module="/lib/libbare.so", address=0x1234)
    labels = {"thread": "pool-1 \udcff", "holder": "app.cache → 3 Row"}
    parts = FootprintParts(heap_bytes=4096, file_bytes=8192, other_bytes=0, profiler_bytes=1024)
    builder = ProfileBuilder()
    builder.process(
        {},
        {"main app.c:3;load app.c:12": (3000, 3), (CUT_FRAME, odd): 500},
        {"main app.c:3;load app.c:12": 1000, (stripped,): 40},
        labels={1: "loaded \udcff"},
        extra_per_block=8,
        rss_bytes=1 << 40,
        command=("./app", "\udcff", ""),
        host="node1",
        rank=0,
        ending=Ending(EndingKind.OUT_OF_MEMORY, 9),
        mapped=(MappedSite(builder.stack("main app.c:3;map app.c:20"), 4096, 2048, 1024, 512),),
        failures=(FailedAllocation(builder.stack("main app.c:3"), (1 << 64) - 1),),
        caveats=(note("A note."), Caveat(CaveatKind.STOPPED_EARLY, "app", 5 * MS, "the disk was full")),
        exit_ns=5,
        peak_unseen_bytes=77,
        highest_with_unseen_bytes=99,
        mapped_history=(MappedReading(MS, Usage.from_rows([(1, 4096, 0)])),),
        measures={"lost": Usage.from_rows([(builder.stacks.labelled(builder.stack((stripped,)), labels), 40, 1)])},
    )
    child = builder.process({}, {"<module> job.py:1": 700}, at_ms=[0.5, 1.5], peak_is_sampled=True)
    treeless = Snapshot(
        time=0, heap_bytes=9, stack_bytes=64, mapped_bytes=4096, unseen_bytes=5, stacks=builder.stacks.table
    )
    builder.processes[1] = replace(child, snapshots=(child.snapshots[0], treeless, child.end))
    return builder.profile(
        time_unit="i",
        options=("--depth=100",),
        directory="/home/me",
        started_unix_ns=1_700_000_000 * 10**9,
        pages_as_heap=True,
        sample_bytes=4096,
        build_ids={"/lib/libbare.so": "ab12"},
        footprint=Footprint((FootprintReading(0, 0), FootprintReading(MS, 12288)), MS, parts, FootprintParts()),
        sources={("app.c", 12): 'p = malloc(n); // "é\udcff"'},
    )
