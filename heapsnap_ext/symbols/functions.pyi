from typing import NamedTuple

from heapsnap_ext.symbols.units import Unit

class Call(NamedTuple):
    name: str  # of the function that is called, mangled
    file_index: int  # with the line, where an inlined call stands in its caller
    line: int

class Functions:
    def __init__(self, unit: Unit) -> None: ...
    def calls_at(self, address: int) -> list[Call]:
        """The inlined calls, innermost first, and last the function that holds them."""
