"""What limits a process's figures, as values that a budget can act on."""

from __future__ import annotations

from enum import Enum, Flag
from typing import NamedTuple

from heapsnap.text import format_bytes, format_count, format_duration, plural


class Hides(Flag):
    """The figures that may be lower than the truth. The file keeps these numbers."""

    NOTHING = 0
    PEAK = 1  # the heap at its peak
    END = 2  # the heap at the end
    LOST = 4
    FOOTPRINT = 8
    SUMS = 16  # allocations, and every other sum over blocks
    HEAP = PEAK | END | LOST | SUMS
    ALL = HEAP | FOOTPRINT


class CaveatKind(Enum):
    """Each says what it can hide, and how reports word it. The file keeps its name.

    A sentence may use {subject} and {detail}, and the amount as {count}, {size}, {duration}, {blocks} or {processes}.
    """

    def __init__(self, hides: Hides, sentence: str) -> None:
        self.hides, self.sentence = hides, sentence

    # For caveats that come with their own sentence, as those of other releases do.
    NOTE = Hides.NOTHING, "{detail}"
    INCOMPLETE = Hides.ALL, "{detail}"

    # Recording that stopped, or passed something by.
    STOPPED_EARLY = Hides.ALL, "The profile of {subject} is incomplete from {duration} on: {detail}."
    UNCOUNTED_BLOCKS = Hides.HEAP, "{subject} had no memory left for heapsnap, so {blocks} went uncounted."
    UNSEEN_NAMESPACE = (
        Hides.HEAP,
        "{subject} found a library for dlmopen by its own run path, so that library's blocks are not seen; "
        "they are if it is given by its full path.",
    )
    UNPATCHED_ALLOCATOR = (
        Hides.SUMS | Hides.LOST,
        "{subject} has an allocator whose blocks cannot be seen, so its memory counts as unseen: {detail}.",
    )
    ATTACHED = (
        Hides.HEAP,
        "The profile of {subject} began part-way, with {size} resident; it has only the blocks allocated since.",
    )
    ATTACHED_CHILD = Hides.HEAP, "Each child's profile began part-way, when heapsnap attached to it."
    ABSENT_ALLOCATOR = (
        Hides.NOTHING,
        "No program or library of this run has a symbol for --allocator '{detail}'; "
        "check the names, and that they are not stripped or inlined.",
    )
    CUT_SHORT = Hides.ALL, "The file was cut short after snapshot {count}; the real peak and end may be later."

    # Processes that are missing.
    UNRECORDABLE = Hides.ALL, "{subject} {detail}, so its memory is not in this profile."
    NO_STATE_FILE = (
        Hides.ALL,
        "A process of {subject} could not make a file for heapsnap's state, so it is not in this profile.",
    )
    SECCOMP = (
        Hides.ALL,
        "{subject} ran under seccomp rules that forbid recording, so it is not in this profile from then on.",
    )
    LOST_CHILDREN = (
        Hides.ALL,
        "{subject} lost its way to heapsnap's state, as by chroot or a mount over it, "
        "so what it started afterwards is not in this profile.",
    )
    NO_ROOM_FOR_PROCESSES = Hides.ALL, "The profile lacks {processes} that found no room for heapsnap's state."
    DAMAGED_PROCESSES = Hides.ALL, "The profile lacks {processes} whose state was overwritten."
    OMITTED_PROCESSES = (
        Hides.HEAP,
        "To keep its size bounded, the profile lacks the {processes} with the lowest peaks, none above {detail}.",
    )

    # Python.
    UNKNOWN_PYTHON = (
        Hides.HEAP,
        "{subject} is a version or build of Python that heapsnap cannot read, so it has native stacks; "
        "from Python 3.9 on, starting it with `heapsnap run` gives Python lines.",
    )
    OLD_PYTHON = (
        Hides.HEAP,
        "{subject} is older than Python 3.9, which --tracer=tracemalloc needs, so it has native stacks.",
    )
    TRACES_CLEARED = Hides.HEAP, "{subject} stopped or cleared tracemalloc, which then forgot the Python blocks so far."
    TRACEMALLOC = (
        Hides.NOTHING,
        "The Python blocks of {subject} are read from tracemalloc now and then, so the peak and byte time are sampled.",
    )
    OPEN_FREE_LISTS = (
        Hides.NOTHING,
        "In {subject}, an object that Python recycles is charged to the line that first allocated it.",
    )

    # Stacks that are less exact, with totals that still are.
    TOO_MANY_STACKS = (
        Hides.NOTHING,
        "{subject} passed the limit of {count} stacks, or that on their frames; "
        "later ones are cut shorter, and totals are exact.",
    )
    SHORTENED_STACKS = (
        Hides.NOTHING,
        "{subject} has too many deep stacks to keep, so {count} minor ones have only their innermost frames; "
        "totals are exact.",
    )
    COARSE_CUTS = (
        Hides.NOTHING,
        "{subject} has so many stacks deeper than {count} frames that some keep three quarters of that.",
    )
    UNANSWERED = (
        Hides.NOTHING,
        "{subject} got no answer about --ignore-fn in time, so some of those blocks are counted.",
    )

    # Holders and lost blocks. Without the measure "lost", a budget takes the whole heap at the end for unknown.
    NOT_SCANNED = Hides.NOTHING, "{subject} was not scanned for holders and lost blocks: {detail}."
    PARTLY_SCANNED = Hides.NOTHING, "Some memory of {subject} could not be scanned, so no block is known to be lost."
    OLD_SCAN = Hides.NOTHING, "The holders of {subject} are those of its last scan, {duration} before the end."

    # What a report's options leave out.
    SOME_THREADS = Hides.PEAK, "Only threads named {subject} count; between two snapshots they may have held more."


class Caveat(NamedTuple):
    kind: CaveatKind
    subject: str = ""  # the program that it is about
    amount: int = 0  # of blocks, processes, bytes or nanoseconds, as its kind has it
    detail: str = ""

    def __str__(self) -> str:
        return self.kind.sentence.format(
            subject=self.subject,
            detail=self.detail,
            count=format_count(self.amount),
            size=format_bytes(self.amount),
            duration=format_duration(self.amount),
            blocks=plural(self.amount, "block"),
            processes=plural(self.amount, "process"),
        )


def note(sentence: str) -> Caveat:
    """A caveat that hides no memory."""
    return Caveat(CaveatKind.NOTE, detail=sentence)
