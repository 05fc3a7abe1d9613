"""Turns the core's frames, which are addresses and lines, into a profile's. One reader serves all of a run."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from heapsnap.analysis.patterns import function_matcher
from heapsnap.collect.settings import Settings
from heapsnap.collect.sources import functions_by_indentation, functions_by_line
from heapsnap.model.frame import CUT_FRAME, IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME, Frame, FrameKind
from heapsnap.model.stacks import StackTableBuilder
from heapsnap.symbols import Module, Symbolizer
from heapsnap_ext.collect import definitions, state_file
from heapsnap_ext.collect.definitions import Definitions, FrameMeaning, NativeModule, PythonFunction
from heapsnap_ext.collect.stack_paths import Role

if TYPE_CHECKING:
    from heapsnap_ext.collect.definitions import CoreFrame, Owner

_FIXED_FRAMES = {
    definitions.CUT: CUT_FRAME,
    definitions.UNKNOWN: UNKNOWN_FRAME,
    definitions.IMPORT: IMPORT_FRAME,
    definitions.INTERPRETER: INTERPRETER_FRAME,
}
_OPERATORS_NEW = ("operator new(", "operator new[](")


class FrameReader:
    def __init__(self, settings: Settings, thread_count: int = 1) -> None:
        self.builder = StackTableBuilder(default_labels={"thread": "main"})
        self.symbolizer = Symbolizer(thread_count)
        self._depth = settings.depth
        self._is_alloc_fn = function_matcher(settings.alloc_fns)
        self._is_ignored = function_matcher(settings.ignore_fns)
        self._known: defaultdict[Owner, dict[int, FrameMeaning]] = defaultdict(dict)
        self._functions: dict[str, dict[int, str]] = {}

    def new_definitions(self, pid: int = 0) -> Definitions:
        """For one process to feed. While it lives, its `pid` leads to files that have been replaced on disk."""
        return Definitions(self.builder, self._depth, partial(self._describe, pid=pid))

    def ignore_fn_answer(self, known: Definitions, frame: int) -> int:
        """Whether --ignore-fn covers the blocks that this frame allocates. As in Massif, a nameless one cannot say."""
        ((chain, kept, _),) = self._describe(known.owners, [known.frames[frame]])
        functions = [self.builder.table.frames[frame_id].function for frame_id in chain]
        if any(map(self._is_ignored, functions[max(kept - 1, 0) :])):
            return state_file.IGNORE
        return state_file.COUNT if any(functions[:kept]) else state_file.LOOK_AT_CALLER

    def load_symbols(self, known: Definitions) -> None:
        """For a process that runs for long enough to see its files rebuilt."""
        for owner in known.owners:
            if isinstance(owner, NativeModule):
                self.symbolizer.load(_module_of(owner))

    def _describe(self, owners: list[Owner], frames: list[CoreFrame], pid: int = 0) -> list[FrameMeaning]:
        places: defaultdict[int, set[int]] = defaultdict(set)
        for owner, place in frames:
            places[owner].add(place)
        known = {owner: self._known[owners[owner]] for owner in places}
        for owner, meanings in known.items():
            if new := sorted(places[owner].difference(meanings)):
                meanings.update(zip(new, self._meanings(owners[owner], new, pid), strict=True))
        return [known[owner][place] for owner, place in frames]

    def _meanings(self, owner: Owner, places: list[int], pid: int) -> Iterable[FrameMeaning]:
        if owner is None:
            return (self._meaning([_FIXED_FRAMES[place]]) for place in places)
        if isinstance(owner, PythonFunction):
            function, file = (text.decode(errors="surrogatepass") for text in owner)
            return self._python_meanings(function, file, places)
        addresses = [owner.first_address + place for place in places]
        chains = self.symbolizer.resolve(_module_of(owner), addresses, pid)
        return (self._meaning(chains[address]) for address in addresses)

    def _python_meanings(self, function: str, file: str, lines: list[int]) -> Iterator[FrameMeaning]:
        """tracemalloc names no function."""
        names, kind, role = {} if function else self._functions_by_line(file), FrameKind.PYTHON, Role.PLAIN
        for line in lines:
            name = function or names.get(line, "???")
            frame_id = self.builder.frame_id(Frame(name, file, line, "", 0, kind))
            yield FrameMeaning([frame_id], int(not self._is_alloc_fn(name)), role)

    def _functions_by_line(self, file: str) -> dict[int, str]:
        if not os.path.isfile(file):  # reading /dev/stdin or a pipe would wait, or take the program's input
            return {}
        if file not in self._functions:
            self._functions[file] = functions_by_line(file) or functions_by_indentation(file)
        return self._functions[file]

    def _meaning(self, chain: Sequence[Frame]) -> FrameMeaning:
        role = Role.PLAIN
        if chain[0].function.startswith("__libc_start_main"):
            role = Role.STARTS_MAIN
        elif chain[0].module.rpartition("/")[2].startswith(("libc.so", "libc-2")):
            role = Role.C_LIBRARY
        return FrameMeaning(
            [*map(self.builder.frame_id, chain)], count_outside_allocators(chain, self._is_alloc_fn), role
        )


def _module_of(owner: NativeModule) -> Module:
    return Module(os.fsdecode(owner.path), owner.build_id, owner.size_bytes, owner.mtime_ns)


def count_outside_allocators(chain: Sequence[Frame], is_alloc_fn: Callable[[str], bool]) -> int:
    """How many of one address's frames stay when it is innermost. All that operator new has inlined is part of it."""
    kept = next((i for i, frame in enumerate(chain) if frame.function.startswith(_OPERATORS_NEW)), len(chain))
    while kept and is_alloc_fn(chain[kept - 1].function):
        kept -= 1
    return kept
