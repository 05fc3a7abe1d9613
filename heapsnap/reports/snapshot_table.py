"""The table of snapshots, in ms_print's columns."""

from heapsnap.formats.massif import MassifSnapshot
from heapsnap.model import Snapshot

RULE = "-" * 80 + "\n"


def table_heading(time_unit: str, more_columns: str = "") -> str:
    names = f"  n {f'time({time_unit})':>14}         total(B)   useful-heap(B) extra-heap(B)    stacks(B)"
    rule = "-" * len(more_columns) + RULE
    return f"{rule}{names}{more_columns}\n{rule}"


def table_row(number: int, snapshot: Snapshot | MassifSnapshot, more_columns: str = "") -> str:
    return (
        f"{number:3} {snapshot.time:14,} {snapshot.total_bytes:16,} {snapshot.heap_bytes:16,} "
        f"{snapshot.extra_bytes:13,} {snapshot.stack_bytes:12,}{more_columns}\n"
    )
