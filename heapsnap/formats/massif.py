"""A massif.out file as it stands, with its own numbering, order and wording, and how it is written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO, Literal, NamedTuple

from heapsnap.analysis.outline import Outline
from heapsnap.model.profile import TimeUnit
from heapsnap_ext.formats.outline_text import write_massif_tree

TreeKind = Literal["empty", "detailed", "peak"]
HEAP_ROOT = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc."
PAGES_ROOT = "(page allocation syscalls) mmap/mremap/brk, --alloc-fns, etc."


class MassifSnapshot(NamedTuple):
    number: int
    time: int
    heap_bytes: int
    extra_bytes: int
    stack_bytes: int
    kind: TreeKind
    tree: Outline | None

    @property
    def total_bytes(self) -> int:
        return self.heap_bytes + self.extra_bytes + self.stack_bytes


class MassifFile(NamedTuple):
    descriptions: Sequence[bytes]  # what follows each `desc:`, leading space included
    command: bytes
    time_unit: TimeUnit
    snapshots: Sequence[MassifSnapshot]  # never empty
    is_cut: bool = False


def write(massif: MassifFile, file: BinaryIO) -> None:
    file.writelines(b"desc:%s\n" % description for description in massif.descriptions)
    file.write(b"cmd: %s\ntime_unit: %s\n" % (massif.command, massif.time_unit.encode()))
    for number, time, heap_bytes, extra_bytes, stack_bytes, kind, tree in massif.snapshots:
        file.write(
            f"#-----------\nsnapshot={number}\n#-----------\ntime={time}\nmem_heap_B={heap_bytes}\n"
            f"mem_heap_extra_B={extra_bytes}\nmem_stacks_B={stack_bytes}\nheap_tree={kind}\n".encode()
        )
        if tree:
            write_massif_tree(file.write, tree)
