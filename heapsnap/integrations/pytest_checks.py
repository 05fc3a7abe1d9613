"""Measures one test, and fails it for its markers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest

from heapsnap.analysis.blame import Blame
from heapsnap.api.own_session import PeakMeter
from heapsnap.api.tracer import Tracer
from heapsnap.collect.settings import MAX_DEPTH
from heapsnap.errors import HeapsnapError
from heapsnap.integrations.pytest_leaks import find_leaks, is_clean_the_second_time, release_all_but_leaks
from heapsnap.integrations.pytest_plugin import PEAK_PROPERTY
from heapsnap.model import Profile, Usage
from heapsnap.reports.rows import size_lines
from heapsnap.reports.style import Style
from heapsnap.text import format_bytes, parse_bytes, plural

_TOP_LINES = 8
_DEFAULT_ALLOWANCE_BYTES = 1024


class _Failure(Exception):
    """Its message is all that pytest is to show."""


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
        item.user_properties.append((PEAK_PROPERTY, meter.stop()))


def _run_checked(item: pytest.Item, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    with _failing_the_test():
        limit_bytes = _marker_size(item, "heap_limit", "size", None)
        allowed_bytes = _marker_size(item, "heap_no_leaks", "allow", _DEFAULT_ALLOWANCE_BYTES)
        tracer = Tracer(depth=MAX_DEPTH, tracer="hooks").start()  # an import must show, however deep it goes
    try:
        run()
        if vars(item).get("_excinfo"):  # unittest has noted a failure or a skip
            return
        if allowed_bytes is not None:
            release_all_but_leaks(item, tracer, allowed_bytes)
    finally:
        tracer.stop()
        item.user_properties.append((PEAK_PROPERTY, tracer.peak_bytes))
    if limit_bytes is not None and tracer.peak_bytes > limit_bytes:
        peak = f"{format_bytes(tracer.peak_bytes)} ({tracer.peak_bytes:,} bytes)"
        heading = f"The heap peaked at {peak}, above the limit of {limit_bytes:,} bytes:"
        raise _Failure(_report(heading, tracer.profile, tracer.profile.peak.usage))
    if allowed_bytes is not None and (leaks := find_leaks(tracer, allowed_bytes)):
        leaked = f"{format_bytes(leaks.total_bytes)} in {plural(leaks.total_count, 'block')}"
        report = _report(f"The test leaked {leaked}:", tracer.profile, leaks)
        if not is_clean_the_second_time(item, run, tracer, allowed_bytes):
            raise _Failure(report)


@contextmanager
def _failing_the_test() -> Iterator[None]:
    try:
        yield
    except HeapsnapError as error:
        raise _Failure(error) from None


def _marker_size(item: pytest.Item, name: str, keyword: str, default_bytes: int | None) -> int | None:
    """None without the marker."""
    marker = item.get_closest_marker(name)
    if marker is None:
        return None
    size, *others = [*marker.args, *marker.kwargs.values()] or [default_bytes]
    if not others and marker.kwargs.keys() <= {keyword}:
        if isinstance(size, str):
            return parse_bytes(size)
        if type(size) in (int, float) and 0 <= size < 1 << 63:
            return int(size)
    raise HeapsnapError(f'{name} takes one size, as in {name}({keyword}="50 MB").')


def _report(heading: str, profile: Profile, usage: Usage) -> str:
    rows = Blame(profile.stacks).rows(usage, _TOP_LINES)
    shown = [row for row in rows if row.size_bytes * 200 >= usage.total_bytes] or rows
    return "\n".join([heading, *size_lines(shown, usage.total_bytes, profile, Style(width=110))])
