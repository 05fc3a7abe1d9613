"""Folded stacks, as flame graph tools read them: one line `root;...;leaf BYTES` for each stack with live bytes."""

from typing import BinaryIO

from heapsnap.model import Snapshot
from heapsnap.model.frame import UNKNOWN_FRAME
from heapsnap.text import printable
from heapsnap_ext.call_tree import CallTreeBuilder
from heapsnap_ext.folded import write_lines


def write(snapshot: Snapshot, file: BinaryIO) -> None:
    stacks, usage = snapshot.stacks, snapshot.usage
    parents, frame_ids = stacks.parents, stacks.frame_ids
    name_ids: dict[str, int] = {}
    new_frame_ids = [name_ids.setdefault(str(frame), len(name_ids)) for frame in stacks.frames]
    if len(name_ids) < len(new_frame_ids):  # stacks that read the same share a line
        tree = CallTreeBuilder()
        usage = usage.regroup(tree.graft(parents, frame_ids, new_frame_ids))
        parents, frame_ids = tree.parents, tree.frame_ids
    names = [printable(name).replace(";", r"\x3b").encode() for name in name_ids]
    write_lines(file.write, parents, frame_ids, names, UNKNOWN_FRAME.name.encode(), usage)
