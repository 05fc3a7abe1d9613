"""Brings the parts of a version 1 file to today's form."""

from array import array
from typing import Any

from heapsnap.model import CaveatKind

_SNAPSHOT_WIDTH = 9
# Version 1 had sentences in the place of caveats. Those with these words say that memory is missing.
_INCOMPLETE = (
    *("is incomplete from", "went uncounted", "not in this profile", "The profile lacks", "was cut short"),
    *("its blocks are not seen", "so it has native stacks", "forgot the Python blocks"),
)


def upgrade_document(document: Any) -> None:
    document |= {"label_sets": [[]], "build_ids": [], "footprint": None}
    for process in document["processes"]:
        process.update(exit_ns=0, peak_unseen_bytes=0, highest_with_unseen_bytes=0, mapped_history=[])
        rows = process["allocated_rows"]
        process["measures"] = [["allocated", rows]]
        process["caveats"] = [_caveat(sentence) for sentence in process["notes"]]


def _caveat(sentence: str) -> list[object]:
    kind = CaveatKind.INCOMPLETE if any(words in sentence for words in _INCOMPLETE) else CaveatKind.NOTE
    return [kind.name, "", 0, sentence, kind.hides.value, sentence]


def upgrade_snapshots(old: "array[int]") -> "array[int]":
    """Each gets 0 unseen bytes at its end."""
    width = _SNAPSHOT_WIDTH + 1
    new = array("q", [0]) * (len(old) // _SNAPSHOT_WIDTH * width)
    for place in range(_SNAPSHOT_WIDTH):
        new[place::width] = old[place::_SNAPSHOT_WIDTH]
    return new
