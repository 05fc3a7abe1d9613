from collections.abc import Mapping

from heapsnap_ext.symbols.range_map import RangeMap

class Sections:
    def __init__(self, contents: Mapping[str, bytes], shared: Sections | None = None) -> None:
        """`contents` has each section by the name after ".debug_". `shared` is the file to which dwz moved entries."""

    def offsets_by_address(self) -> RangeMap:
        """For `unit_at`. Of several copies of an inline function it finds the first, which the linker keeps."""

    def unit_at(self, offset: int) -> Unit: ...
    def split_unit(self, skeleton: Unit) -> Unit | None:
        """The rest of a unit that was compiled with -gsplit-dwarf, if these sections have it."""

class Unit:
    @property
    def directory(self) -> str:
        """Where it was compiled."""

    @property
    def split_name(self) -> str:
        """The path of the .dwo file that has its functions, if it was split."""

    @property
    def split_id(self) -> int: ...
