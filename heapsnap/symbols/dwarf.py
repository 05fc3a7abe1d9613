"""Files, lines and inlined calls from DWARF, by way of the `symbolic` library's look-up tables."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress

from symbolic._lowlevel import ffi
from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SYMCACHE_LATEST_VERSION, SymCache

from heapsnap.symbols.cache import Cache
from heapsnap.symbols.dwarf_excerpt import DwarfSections
from heapsnap.symbols.elf import DamagedError, Elf

Place = tuple[str, str, int]  # function, file, line

# Less is converted in a few milliseconds: not worth an excerpt or an entry in the cache.
LITTLE_BYTES = 256 * 1024
_START_UP_BYTES = 64


class LineTable:
    """Converts only the units that hold the addresses, if the file says which those are."""

    def __init__(self, debug: Elf, cache: Cache, key: str, thread_count: int) -> None:
        self._load_address, self._cache, self._thread_count = debug.load_address, cache, thread_count
        self._entry_address = debug.header.entry
        self._cache_entry = f"{key}.lines{SYMCACHE_LATEST_VERSION}"
        self._by_unit: dict[int, SymCache] = {}
        self._source: DwarfSections | SymCache  # the latter is a table of all units
        if records := cache.read(self._cache_entry):
            self._source = SymCache.from_bytes(records[0])  # type: ignore[no-untyped-call]
            return
        sections = DwarfSections(debug)
        # Units that the index lacks would be converted again with each excerpt.
        is_indexed = sections.index.covered_bytes >= max(LITTLE_BYTES, sections.unit_bytes / 4)
        self._source = sections if is_indexed else self._convert_all(sections)

    def chains(self, addresses: Sequence[int]) -> list[list[Place]]:
        """The mangled name, file and line of each call, outermost first; nothing where DWARF says nothing."""
        if isinstance(self._source, DwarfSections):
            sections = self._source
            units = [*map(sections.index.unit_at, addresses)]
            self._convert_some(sections, sorted(set(units).difference(self._by_unit)))
            chains = [self._chain(self._by_unit[unit], address) for unit, address in zip(units, addresses, strict=True)]
            if all(map(self._is_whole, chains, addresses, [unit in sections.index.uncertain for unit in units])):
                return chains
            self._by_unit, self._source = {}, self._convert_all(sections)
        return [self._chain(self._source, address) for address in addresses]

    def _is_whole(self, chain: list[Place], address: int, is_unit_uncertain: bool) -> bool:
        """Optimising across units leaves an inlined function's name in another. Start-up code is in no unit."""
        if not chain:
            return not is_unit_uncertain or 0 <= address - self._entry_address < _START_UP_BYTES
        return all(name for name, _, _ in chain[1:])

    def _chain(self, table: SymCache, address: int) -> list[Place]:
        if address < self._load_address:
            return []
        places = table.lookup(address - self._load_address)  # type: ignore[no-untyped-call]
        return [(place.symbol, place.full_path or "", place.line) for place in reversed(places)]

    def _convert_all(self, sections: DwarfSections) -> SymCache:
        table = _convert(sections, set())
        if sections.unit_bytes >= LITTLE_BYTES:
            self._cache.replace(self._cache_entry, table.open_stream().read())  # type: ignore[no-untyped-call]
        return table

    def _convert_some(self, sections: DwarfSections, units: list[int]) -> None:
        size_bytes = sections.unit_bytes * len(units) // len(sections.index.units)
        count = min(self._thread_count, len(units), 1 + size_bytes // (4 * LITTLE_BYTES))
        shares = [units[first::count] for first in range(count)]
        tables = _map_in_threads(lambda share: _convert(sections, sections.index.units.difference(share)), shares)
        for share, table in zip(shares, tables, strict=True):
            self._by_unit |= dict.fromkeys(share, table)


def _convert(sections: DwarfSections, left_out: Set[int]) -> SymCache:
    image = ffi.from_buffer(sections.excerpt(left_out))
    try:
        return next(Archive.from_bytes(image).iter_objects()).make_symcache()
    except (SymbolicError, StopIteration) as error:
        raise DamagedError from error


def _map_in_threads(convert: Callable[[list[int]], SymCache], shares: list[list[int]]) -> list[SymCache]:
    if len(shares) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with suppress(RuntimeError), ThreadPoolExecutor(len(shares)) as pool:  # a limit may leave no room for threads
            return list(pool.map(convert, shares))
    return list(map(convert, shares))
