"""Gives a saved profile the names, lines and inlined calls that were missing when it was recorded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

from heapsnap.analysis.patterns import function_matcher
from heapsnap.analysis.regroup import regroup, without_innermost
from heapsnap.collect.frames import count_outside_allocators
from heapsnap.model import Frame, FrameKind, Profile
from heapsnap.model.caveats import CaveatKind, note
from heapsnap.model.stacks import StackTableBuilder
from heapsnap.symbols import Module, Symbolizer
from heapsnap.symbols.debug_files import Search, installed_debug_files
from heapsnap.symbols.elf import DamagedError
from heapsnap.symbols.module_files import open_module

_Chains = dict[int, Sequence[Frame]]  # by address, outermost first


class Named(NamedTuple):
    profile: Profile
    modules: list[str]  # those that gained


def add_names(profile: Profile, local: Search, remote: Search) -> Named:
    """`remote` is asked only about modules that lack lines, and only when nothing on this machine has them."""
    better: dict[str, _Chains] = {}
    notes: list[str] = []
    for path, known in _chains_by_module(profile).items():
        lacks_lines = not any(frames[0].file for frames in known.values())
        searches = (local, installed_debug_files, remote) if lacks_lines else (local, installed_debug_files)
        symbolizer = Symbolizer(search=(search := _joined(searches)))
        if module := _find(path, profile.build_ids[path], local, search):
            found = symbolizer.resolve(module, known)
            better[path] = {
                address: [frame._replace(module=path) for frame in frames]
                for address, frames in found.items()
                if _fact_count(frames) > _fact_count(known[address])
            }
            notes += [sentence.replace(module.path, path, 1) for sentence in symbolizer.notes if better[path]]
    modules = [path for path, chains in better.items() if chains]
    return Named(_with_notes(_with_chains(profile, better), modules, notes), modules)


def _chains_by_module(profile: Profile) -> dict[str, _Chains]:
    frames: defaultdict[str, defaultdict[int, list[Frame]]] = defaultdict(lambda: defaultdict(list))
    for _, frame in profile.stacks.native_frames():
        if frame.module in profile.build_ids:
            frames[frame.module][frame.address].append(frame)
    return {path: dict(chains) for path, chains in frames.items()}


def _joined(searches: Sequence[Search]) -> Search:
    return lambda build_id: chain.from_iterable(search(build_id) for search in searches)


def _find(path: str, digits: str, local: Search, anywhere: Search) -> Module | None:
    """Any file of that build. The symbolizer goes on from there to the one with the most to say."""
    with suppress(ValueError):  # the id is damaged
        build_id = bytes.fromhex(digits)
        for candidate in chain(local(build_id), [path], anywhere(build_id)) if build_id else ():
            with suppress(OSError, DamagedError), open_module(Module(candidate, build_id)):
                return Module(candidate, build_id)
    return None


def _fact_count(frames: Iterable[Frame]) -> int:
    return sum(bool(frame.function) + bool(frame.file) for frame in frames)


def _with_chains(profile: Profile, better: dict[str, _Chains]) -> Profile:
    """Allocators that only now have names give their bytes to their callers, as they would have in the run."""

    def replacement(frame: Frame) -> Sequence[Frame]:
        frames = better.get(frame.module, {}).get(frame.address)
        return [frame] if frames is None else frames if frame.kind is FrameKind.NATIVE else []

    builder = StackTableBuilder()
    moved = builder.add_table(profile.stacks, map(replacement, profile.stacks.frames), keep_labels=True)
    processes = tuple(regroup(process, builder.table, moved) for process in profile.processes)
    is_alloc_fn = function_matcher(_recorded_alloc_fns(profile.options))
    allocators = {
        frame
        for chains in better.values()
        for frames in chains.values()
        for frame in frames[count_outside_allocators(frames, is_alloc_fn) :]
    }
    unwanted = bytes(frame in allocators or is_alloc_fn(frame.function) for frame in builder.table.frames)
    return without_innermost(replace(profile, stacks=builder.table, processes=processes), unwanted)


def _recorded_alloc_fns(options: Sequence[str]) -> Iterator[str]:
    for before, option in pairwise(["", *options]):
        if before == "--alloc-fn" or option.startswith("--alloc-fn="):
            yield option.removeprefix("--alloc-fn=")


def _with_notes(profile: Profile, modules: list[str], notes: list[str]) -> Profile:
    """What the run noted about those modules' files no longer holds."""
    first, *others = profile.processes
    kept = [
        caveat
        for caveat in first.caveats
        if caveat.kind is not CaveatKind.NOTE or not any(f"{path} " in caveat.detail for path in modules)
    ]
    return replace(profile, processes=(replace(first, caveats=(*kept, *map(note, notes))), *others))
