"""What ms_print prints, byte for byte."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import BinaryIO

from heapsnap.formats.massif import MassifFile
from heapsnap.reports.graph import DETAILED, PEAK, PLAIN, Bar, graph
from heapsnap.reports.snapshot_table import RULE, table_heading, table_row
from heapsnap.text import printable
from heapsnap_ext.formats.outline_text import draw_tree


def write_classic(
    massif: MassifFile, output: BinaryIO, *, arguments: Sequence[str], threshold: float, columns: int, rows: int
) -> None:
    """`arguments` are the command's own, which the header repeats."""
    if output.isatty():
        massif, arguments = _harmless(massif), [printable(argument) for argument in arguments]
    snapshots = massif.snapshots
    # ms_print takes the peak's number for its position.
    peak = next((snapshot.number for snapshot in reversed(snapshots) if snapshot.kind == "peak"), None)
    bars = [
        Bar(snapshot.time, snapshot.total_bytes, PEAK if index == peak else DETAILED if snapshot.tree else PLAIN)
        for index, snapshot in enumerate(snapshots)
    ]
    detailed = [f"{index} (peak)" if index == peak else str(index) for index, s in enumerate(snapshots) if s.tree]
    output.write(b"%sCommand:            %s\nMassif arguments:  " % (RULE.encode(), massif.command))
    output.writelines(description + b"\n" for description in massif.descriptions)
    output.write(b"ms_print arguments:%s\n" % b"".join(b" " + os.fsencode(argument) for argument in arguments))
    output.write(
        f"{RULE}\n\n{graph(bars, massif.time_unit, columns, rows)}\n"
        f"Number of snapshots: {len(snapshots)}\n Detailed snapshots: [{', '.join(detailed)}]\n\n".encode()
    )
    heading, follows_tree = table_heading(massif.time_unit).encode(), True
    for snapshot in snapshots:
        if follows_tree:
            output.write(heading)
        output.write(table_row(snapshot.number, snapshot).encode())
        if snapshot.tree:
            draw_tree(output.write, snapshot.tree, snapshot.total_bytes, threshold)
        follows_tree = snapshot.tree is not None


def _harmless(massif: MassifFile) -> MassifFile:
    """With nothing in its text that a terminal would act on."""

    def escaped(text: bytes) -> bytes:
        return printable(text.decode(errors="surrogateescape")).encode()

    shared = next((snapshot.tree.labels for snapshot in massif.snapshots if snapshot.tree), {})
    labels = {index: escaped(label) for index, label in shared.items()}
    return massif._replace(
        descriptions=[*map(escaped, massif.descriptions)],
        command=escaped(massif.command),
        snapshots=[s._replace(tree=s.tree._replace(labels=labels)) if s.tree else s for s in massif.snapshots],
    )
