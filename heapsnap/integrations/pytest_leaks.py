"""Tells what a test leaks from what its fixtures, pytest and caches hold.

Each step is taken only if the test would fail without it. pytest has no public way to end a test's fixtures early.
"""

from __future__ import annotations

import gc
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from heapsnap.analysis.holders import holders_of
from heapsnap.api.tracer import Tracer
from heapsnap.errors import HeapsnapError
from heapsnap.model import Frame, Snapshot, Usage
from heapsnap.model.frame import IMPORT_FRAME
from heapsnap_ext.analysis.stack_sums import Mark, select_stacks
from heapsnap_ext.base.unrecorded import unrecorded

_NAMED_HOLDER_SHARE = 0.2

# What is allocated below these frames is kept for pytest's report, or in a bounded cache of the standard library.
_WARNINGS = re.compile(r"/(?:_py_)?warnings\.py:(?:_showwarnmsg|WarningMessage)")
_KEEPERS = re.compile(
    r"/_pytest/(?:logging|capture|subtests|reports)\.py:|/re/__init__\.py:_compile$"
    r"|/linecache\.py:|<frozen (?:linecache|abc)>"
    r"|/pathlib(?:/\w+)?\.py:\w+\._?parse_pa"  # it interns strings, and now and then their table grows
)


def find_leaks(tracer: Tracer, allowed_bytes: int) -> Usage:
    """By the stacks of the tracer's latest snapshot or profile. Empty unless they are above the allowance."""
    if tracer.heap_bytes <= allowed_bytes:
        return Usage()
    end = tracer.snapshot() if tracer.is_tracing else tracer.profile.end
    leaks = end.usage - _kept_by_others(end)
    return leaks if leaks.total_bytes > allowed_bytes else Usage()


@unrecorded
def find_holders(tracer: Tracer, allowed_bytes: int) -> list[str]:
    """What keeps most of the leaks alive, if there are any. The tracer is running."""
    if not find_leaks(tracer, allowed_bytes):
        return []
    try:
        scanned = tracer.snapshot(holders=True)
    except HeapsnapError:  # the lines are still reported
        return []
    leaks = scanned.usage - _kept_by_others(scanned)
    holders = holders_of(scanned.stacks, leaks, lambda stack: True)
    return [holder.path for holder in holders if holder.size_bytes >= _NAMED_HOLDER_SHARE * leaks.total_bytes]


def _kept_by_others(end: Snapshot) -> Usage:
    stacks = end.stacks
    marks = bytearray(Mark.ANYWHERE * (frame == IMPORT_FRAME or _matches(_KEEPERS, frame)) for frame in stacks.frames)
    # A warning is made on the line that issues it.
    warning_frames = {index for index, frame in enumerate(stacks.frames) if _matches(_WARNINGS, frame)}
    for parent, frame_id in zip(stacks.parents, stacks.frame_ids, strict=True) if warning_frames else ():
        if parent and frame_id in warning_frames:
            marks[frame_id] = Mark.ANYWHERE
            marks[stacks.frame_ids[parent]] = marks[stacks.frame_ids[parent]] or Mark.INNERMOST
    return select_stacks(stacks.parents, stacks.frame_ids, bytes([*marks, 0]), end.usage)


def _matches(pattern: re.Pattern[str], frame: Frame) -> bool:
    return bool(pattern.search(f"{frame.file}:{frame.function}"))


@unrecorded
def release_all_but_leaks(item: Any, tracer: Tracer, allowed_bytes: int) -> None:
    if find_leaks(tracer, allowed_bytes):
        _collect_garbage()
    if find_leaks(tracer, allowed_bytes):
        stash = dict(item.stash._storage)
        item.session._setupstate.teardown_exact(item.parent)
        item.stash._storage.update(stash)  # tmp_path's teardown takes out what its next one needs
        getattr(item, "funcargs", {}).clear()
        for handler in logging.root.handlers:
            if type(handler).__module__ == "_pytest.logging":
                getattr(handler, "records", []).clear()  # the report has their text
        _collect_garbage()


def _collect_garbage() -> None:
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()  # it keeps the names of attributes alive
    gc.collect()


def is_clean_the_second_time(item: Any, run: Callable[[], None], tracer: Tracer, allowed_bytes: int) -> bool:
    """A cache is filled once, and a leak comes back. A test that cannot run twice is judged by its first run."""
    with suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        item._initrequest()
        item.session._setupstate.setup(item)
        with tracer:
            run()
            release_all_but_leaks(item, tracer, allowed_bytes)
        # unittest's failures are noted, not raised.
        return not vars(item).pop("_excinfo", None) and not find_leaks(tracer, allowed_bytes)
    return False
