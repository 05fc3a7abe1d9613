"""Folded stacks, as flame graph tools read them: one line `root;...;leaf BYTES` for each stack with live bytes."""

from itertools import islice
from typing import BinaryIO

from heapsnap.model import Snapshot
from heapsnap.model.frame import UNKNOWN_FRAME
from heapsnap.text import printable
from heapsnap_ext.formats.encoding import spell_stacks
from heapsnap_ext.model.call_tree import CallTreeBuilder

_LINES_AT_ONCE = 256


def write(snapshot: Snapshot, file: BinaryIO) -> None:
    stacks, usage = snapshot.stacks, snapshot.usage
    parents, frame_ids = stacks.parents, stacks.frame_ids
    name_ids: dict[str, int] = {}
    new_frame_ids = [name_ids.setdefault(str(frame), len(name_ids)) for frame in stacks.frames]
    if len(name_ids) < len(new_frame_ids) or stacks.twins:  # stacks that read the same share a line
        tree = CallTreeBuilder()
        usage = usage.regroup(tree.graft(parents, frame_ids, new_frame_ids))
        parents, frame_ids = tree.parents, tree.frame_ids
    names = [printable(name).replace(";", r"\x3b").encode() for name in (*name_ids, UNKNOWN_FRAME.name)]
    rows = zip(spell_stacks(parents, frame_ids, names, b";", usage.stacks), usage.sizes, strict=True)
    lines = (b"%s %d\n" % row for row in rows if row[1] > 0)
    while piece := b"".join(islice(lines, _LINES_AT_ONCE)):
        file.write(piece)
