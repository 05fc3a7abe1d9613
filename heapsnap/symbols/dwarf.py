"""Files, lines and inlined calls from DWARF, by way of the `symbolic` library's look-up table."""

from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SYMCACHE_LATEST_VERSION, SymCache

from heapsnap.symbols.cache import Cache
from heapsnap.symbols.elf import DamagedError, ElfFile

# A smaller file is converted again in a few milliseconds, and is probably rebuilt all the time.
WORTH_CACHING_BYTES = 256 * 1024


class LineTable:
    def __init__(self, debug: ElfFile, cache: Cache, key: str) -> None:
        self._load_address = debug.load_address
        entry = f"{key}.lines{SYMCACHE_LATEST_VERSION}"
        try:
            if records := cache.read(entry):
                self._table = SymCache.from_bytes(records[0])  # type: ignore[no-untyped-call]
                return
            archive = Archive.open(f"/proc/self/fd/{debug.descriptor}")  # the very file that was checked
            self._table = next(archive.iter_objects()).make_symcache()
        except (SymbolicError, StopIteration) as error:
            raise DamagedError from error
        if debug.size_bytes >= WORTH_CACHING_BYTES:
            cache.replace(entry, self._table.open_stream().read())

    def chain(self, address: int) -> list[tuple[str, str, int]]:
        """The mangled name, file and line of each call, outermost first; nothing where DWARF says nothing."""
        if address < self._load_address:
            return []
        places = self._table.lookup(address - self._load_address)
        # Without a file, the answer comes from the nearest symbol, which may be a neighbour's.
        if not any(place.full_path for place in places):
            return []
        return [(place.symbol, place.full_path or "", place.line) for place in reversed(places)]
