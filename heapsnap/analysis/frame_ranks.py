"""Picks the frame of each stack that takes the blame: the innermost of the highest rank."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import cached_property

from heapsnap.analysis.code_kinds import CodeKind, code_kinds_of, loop_frames
from heapsnap.analysis.patterns import part_matcher
from heapsnap.model import Frame, StackTable
from heapsnap_ext.analysis.attribution import blame_direct_callers, common_values, strongest_frames, translate

HIDDEN, NO_FRAME, FOCUSED = 0, 1, 255
# An import ranks with the user's code, so that what a library allocates while it loads is "imports" and what the
# user's own module allocates stays on its line.
RANKS = {code_kind: 1 + code_kind for code_kind in CodeKind} | {CodeKind.IMPORT: 1 + CodeKind.USER}
# By package, the question is which library holds the memory, whoever called or imported it.
_PACKAGE_RANKS = (
    RANKS
    | dict.fromkeys((CodeKind.IMPORT, CodeKind.GENERATED), RANKS[CodeKind.RUNTIME])
    | dict.fromkeys((CodeKind.UNNAMED, CodeKind.LIBRARY, CodeKind.PROGRAM, CodeKind.COPY), RANKS[CodeKind.USER])
)


class FrameRanks:
    """Each table here is by frame id, with one more entry that stands for no frame."""

    def __init__(
        self, stacks: StackTable, focus: Sequence[str] = (), hide: Sequence[str] = (), *, by_package: bool = False
    ) -> None:
        frames = stacks.frames
        self._stacks, self._has_focus = stacks, bool(focus)
        self.kinds = [*code_kinds_of(frames), CodeKind.ENTRY]
        ranks = bytearray(map((_PACKAGE_RANKS if by_package else RANKS).__getitem__, self.kinds))
        hidden = _matching(frames, hide)
        for frame_id in hidden:
            ranks[frame_id] = HIDDEN
        self.without_focus = bytes(ranks)
        for frame_id in _matching(frames, focus) - hidden:
            ranks[frame_id] = FOCUSED
        self.ranks = bytes(ranks)
        is_loop = bytearray(len(ranks))
        for frame_id in loop_frames(frames):
            is_loop[frame_id] = CodeKind.RUNTIME <= self.kinds[frame_id] <= CodeKind.PROGRAM and frame_id not in hidden
        self.is_loop = bytes(is_loop)

    def blamed_frames(self, ranks: bytes | None = None) -> array[int]:
        """For each stack, by these ranks or by others. Whoever started an event loop is not blamed for its work."""
        stacks, ranks = self._stacks, ranks or self.ranks
        loops = None if self._has_focus else self.is_loop
        blamed = strongest_frames(stacks.parents, stacks.frame_ids, ranks, len(stacks.frames), loops)
        if not self._has_focus and CodeKind.COPY in self.kinds:
            # A C++ copy that calls the allocator itself was written by hand, and may be what leaks.
            written = bytes(
                kind is CodeKind.COPY and rank != HIDDEN and bool(frame.file) and not frame.file.endswith(".rs")
                for frame, kind, rank in zip(stacks.frames, self.kinds, ranks, strict=False)
            )
            wrappers = bytes(kind is CodeKind.ALLOCATOR for kind in self.kinds)
            blame_direct_callers(blamed, stacks.parents, stacks.frame_ids, written, wrappers)
        return blamed

    @cached_property
    def import_marks(self) -> array[int] | None:
        """For each stack, 1 if an import takes the blame and else 0. None if there is no import."""
        if CodeKind.IMPORT not in self.kinds:
            return None
        stacks = self._stacks
        ranks = bytes(map(RANKS.__getitem__, self.kinds))
        blamed = strongest_frames(stacks.parents, stacks.frame_ids, ranks, len(stacks.frames), self.is_loop)
        return translate(blamed, array("I", map(CodeKind.IMPORT.__eq__, self.kinds)))

    def loop_starters(self, blamed: array[int]) -> dict[int, int]:
        """For each blamed frame that only ever runs under one line of the user's that started a loop, that line."""
        if self._has_focus or not any(self.is_loop):
            return {}
        stacks, user = self._stacks, RANKS[CodeKind.USER]
        outer = strongest_frames(stacks.parents, stacks.frame_ids, self.ranks, len(stacks.frames))
        return {
            frame_id: starter
            for frame_id, starter in common_values(blamed, outer, len(self.ranks)).items()
            if self.kinds[starter] is CodeKind.USER and self.ranks[frame_id] < user
            if self.kinds[frame_id] is not CodeKind.COPY
        }


def _matching(frames: list[Frame], patterns: Sequence[str]) -> set[int]:
    if not patterns:
        return set()
    matches = part_matcher(patterns)
    return {
        frame_id
        for frame_id, frame in enumerate(frames)
        if matches(f"{frame.name}\n{frame.file}:{frame.line}\n{frame.module}")
    }
