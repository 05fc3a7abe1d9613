"""Measures one test, and fails it for its markers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import pytest

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.budget import Limit, check_budget
from heapsnap.api.own_session import IncompleteError, PeakMeter
from heapsnap.api.tracer import Tracer
from heapsnap.collect.settings import MAX_DEPTH
from heapsnap.errors import HeapsnapError
from heapsnap.integrations.pytest_leaks import find_holders, find_leaks, is_clean_the_second_time, release_all_but_leaks
from heapsnap.integrations.pytest_plugin import PEAK_PROPERTY
from heapsnap.model import Hides, Profile, Usage
from heapsnap.reports.rows import size_lines
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes, parse_bytes, plural, printable

_TOP_LINES = 8
_DEFAULT_ALLOWANCE_BYTES = 1024


class _Failure(Exception):
    """Its message is all that pytest is to show."""


class _Marker(NamedTuple):
    size_bytes: int
    current_thread_only: bool


def measure_next_run(item: pytest.Item) -> None:
    """Takes the place of `item.runtest` for one call, so that fixtures and other plugins stay outside."""
    run, was_replaced = item.runtest, "runtest" in vars(item)

    def measured() -> None:
        __tracebackhide__ = True
        if was_replaced:
            vars(item)["runtest"] = run
        else:
            del item.runtest
        try:
            if item.get_closest_marker("heap_limit") or item.get_closest_marker("heap_no_leaks"):
                _run_checked(item, run)
            else:
                _run_metered(item, run)
        except _Failure as failure:
            __tracebackhide__ = False  # or pytest would remark that it has nothing to show
            raise pytest.fail.Exception(str(failure), pytrace=False) from None

    vars(item)["runtest"] = measured


def _run_metered(item: pytest.Item, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    with _failing_the_test():
        meter = PeakMeter()
    try:
        run()
    finally:
        with suppress(IncompleteError):  # the test has asked for no limit
            item.user_properties.append((PEAK_PROPERTY, meter.stop()))


def _run_checked(item: pytest.Item, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    with _failing_the_test():
        limit = _read_marker(item, "heap_limit", "size", None)
        allowance = _read_marker(item, "heap_no_leaks", "allow", _DEFAULT_ALLOWANCE_BYTES)
        scopes = {marker.current_thread_only for marker in (limit, allowance) if marker}
        if len(scopes) > 1:
            raise HeapsnapError("A test is traced once, so give both markers the same current_thread_only.")
        # An import must show in the stack, however deep it goes.
        tracer = Tracer(depth=MAX_DEPTH, tracer="hooks", current_thread_only=scopes.pop()).start()
    holders: list[str] = []
    try:
        run()
        if vars(item).get("_excinfo"):  # unittest has noted a failure or a skip
            return
        if allowance:
            with suppress(IncompleteError):  # an exceeded limit comes first
                release_all_but_leaks(item, tracer, allowance.size_bytes)
                holders = find_holders(tracer, allowance.size_bytes)
    finally:
        tracer.stop()
        with suppress(IncompleteError):
            item.user_properties.append((PEAK_PROPERTY, tracer.peak_bytes))
    if limit:
        _check_peak(tracer.profile, limit.size_bytes)
    if allowance:
        _check_leaks(item, run, tracer, allowance.size_bytes, holders)


def _check_peak(profile: Profile, limit_bytes: int) -> None:
    """By the rules of `heapsnap check --max-peak`."""
    (result,) = check_budget(profile, [Limit("peak", limit_bytes)]).results
    figure = result.figure
    if result.is_exceeded:
        what = "The heap and the memory that the test mapped" if figure.unseen_bytes else "The heap"
        peak = f"{format_bytes(figure.value)} ({figure.value:,} bytes)"
        heading = f"{what} peaked at {peak}, above the limit of {limit_bytes:,} bytes:"
        raise _Failure(_report(heading, profile, figure.amounts.usage if figure.amounts else Usage()))
    if result.doubts:
        raise _Failure(" ".join(["The limit cannot be checked.", *result.doubts]))


def _check_leaks(
    item: pytest.Item, run: Callable[[], None], tracer: Tracer, allowed_bytes: int, holders: list[str]
) -> None:
    try:
        leaks = find_leaks(tracer, allowed_bytes)
    except IncompleteError:
        doubts = tracer.profile.combined.caveats_hiding(Hides.HEAP)
        raise _Failure(" ".join(["Leaks cannot be ruled out.", *map(str, doubts)])) from None
    if leaks:
        leaked = f"{format_bytes(leaks.total_bytes)} in {plural(leaks.total_count, 'block')}"
        report = _report(f"The test leaked {leaked}:", tracer.profile, leaks)
        if not is_clean_the_second_time(item, run, tracer, allowed_bytes):
            raise _Failure("\n".join([report, *(f"  kept by {printable(holder)}" for holder in holders)]))


@contextmanager
def _failing_the_test() -> Iterator[None]:
    try:
        yield
    except HeapsnapError as error:
        raise _Failure(error) from None


def _read_marker(item: pytest.Item, name: str, keyword: str, default_bytes: int | None) -> _Marker | None:
    marker = item.get_closest_marker(name)
    if marker is None:
        return None
    keywords = dict(marker.kwargs)
    current_thread_only = bool(keywords.pop("current_thread_only", False))
    size, *others = [*marker.args, *keywords.values()] or [default_bytes]
    if not others and keywords.keys() <= {keyword}:
        if isinstance(size, str):
            return _Marker(parse_bytes(size), current_thread_only)
        if type(size) in (int, float) and 0 <= size < 1 << 63:
            return _Marker(int(size), current_thread_only)
    raise HeapsnapError(f'{name} takes one size, as in {name}({keyword}="50 MB"), and optionally current_thread_only.')


def _report(heading: str, profile: Profile, usage: Usage) -> str:
    rows = Blame(profile.stacks).rows(usage, _TOP_LINES)
    shown = [row for row in rows if row.size_bytes * 200 >= usage.total_bytes] or rows
    return "\n".join([heading, *size_lines(shown, usage.total_bytes, profile, Style(width=110))])
