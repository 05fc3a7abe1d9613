from typing import NamedTuple

from heapsnap_ext.symbols.units import Unit

class Line(NamedTuple):
    file_index: int
    line: int

class Lines:
    def __init__(self, unit: Unit) -> None: ...
    def line_at(self, address: int) -> Line | None: ...
    def path(self, file_index: int) -> str:
        """Empty if there is no such file."""
