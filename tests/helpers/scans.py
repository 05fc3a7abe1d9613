"""Reads what a scan for holders left in a profile."""

from collections import Counter

from recording import functions
from support import ROOT

PROGRAMS = ROOT / "tests/programs/holders"


def by_label(profile, label="holder", measure="held", function=None, process=None, type_name=None):
    """Bytes by a label's value, of all blocks or of those of a function or a type."""
    sizes = Counter()
    for stack, size_bytes, _ in (process or profile.processes[0]).measures[measure]:
        labels = profile.stacks.labels_of(stack)
        if function in (None, *functions(profile, stack)) and type_name in (None, labels.get("type")):
            sizes[labels.get(label)] += size_bytes
    return sizes


def holder_of(sizes, size_bytes):
    """The one named holder that keeps about so many bytes."""
    holders = [holder for holder, size in sizes.items() if size_bytes <= size <= 1.03 * size_bytes and holder[0] != "("]
    assert len(holders) == 1, f"{size_bytes} in {sizes.most_common(15)}"
    return holders[0]
