"""Run by test_pytest_plugin.py. A test whose name has `fails` should fail, and every other should pass."""

import asyncio
import collections
import ctypes
import dataclasses
import datetime
import functools
import json
import logging
import mmap
import queue
import re
import threading
import unittest
import warnings
from unittest import mock

import pytest

import heapsnap

KEPT = []
no_leaks = pytest.mark.heap_no_leaks


def make(size_bytes):
    return b"x" * size_bytes


cached = functools.cache(make)


@pytest.fixture
def large_fixture():
    return make(20_000_000)


@pytest.fixture
def basket():
    return []


@pytest.mark.heap_limit("5 MB")
def test_fails_above_the_limit():
    first = make(4_000_000)
    second = bytearray(2_000_000)
    assert first != second


@pytest.mark.heap_limit("100 kB")
def test_fails_on_many_lines():
    exec("\n".join(f"kept_{number} = make(100_000)" for number in range(50)), {"make": make})


@pytest.mark.heap_limit(size=5_000_000)
def test_below_the_limit_whatever_the_fixtures_hold(large_fixture):
    for _ in range(5):
        make(4_000_000)


@pytest.mark.heap_limit("1 kB")
def test_fails_for_its_own_reason():
    assert len(make(1_000_000)) == 0, "its own reason"


@pytest.fixture
def background():
    """Gives a function that makes a running thread keep 8 MB."""
    requests, answers = queue.SimpleQueue(), queue.SimpleQueue()
    thread = threading.Thread(target=lambda: [answers.put(KEPT.append(make(size))) for size in iter(requests.get, 0)])
    thread.start()
    yield lambda: requests.put(8_000_000) or answers.get()
    requests.put(0)
    thread.join()


@pytest.mark.heap_limit("3 MB", current_thread_only=True)
@no_leaks(current_thread_only=True)
def test_another_thread_is_left_out(background):
    background()
    make(2_000_000)


@pytest.mark.heap_limit("3 MB", current_thread_only=True)
def test_fails_for_its_own_thread(background):
    background()
    make(4_000_000)


@no_leaks
def test_fails_for_another_thread(background):
    background()


@pytest.mark.heap_limit("5 MB")
def test_fails_for_mapped_memory():
    with mmap.mmap(-1, 20_000_000, mmap.MAP_PRIVATE) as pages:
        for offset in range(0, len(pages), mmap.PAGESIZE):
            pages[offset] = 1


@pytest.mark.heap_limit("lots")
def test_fails_for_a_bad_size():
    pass


@pytest.mark.heap_limit
def test_fails_without_a_size():
    pass


@no_leaks
def test_fails_for_leaked_objects():
    KEPT.extend({"id": number} for number in range(100))


@no_leaks
def test_fails_for_leaked_malloc():
    ctypes.CDLL(None).malloc(3000)


@no_leaks
def test_fails_for_a_leak_made_by_the_standard_library(basket):
    KEPT.append(re.findall(r"\w+", json.dumps([str(number) for number in range(100, 200)])))


@pytest.mark.heap_no_leaks(allow="1 MB")
def test_a_leak_within_the_allowance():
    KEPT.append(make(900_000))


@no_leaks
def test_cycles_are_collected():
    cycle = [make(1_000_000)]
    cycle.append(cycle)


@no_leaks
def test_what_fixtures_hold_is_no_leak(basket, monkeypatch, capsys, tmp_path):
    basket.append(make(1_000_000))
    monkeypatch.setattr(json, "big", make(1_000_000), raising=False)
    print("x" * 100_000)
    (tmp_path / "file").write_text("x" * 100_000)


@no_leaks
def test_imports_and_caches_are_no_leak():
    import fractions
    import xml.dom.minidom

    assert fractions.Fraction("3/4") and xml.dom.minidom.parseString("<a/>")
    assert re.fullmatch(r"(\d+)-(\w+|\s{2,5})", "1-a") and datetime.datetime.strptime("2020", "%Y")
    assert "é".encode("cp1250") and isinstance([], collections.abc.Sequence)


@no_leaks
def test_logs_and_warnings_are_no_leak():
    for number in range(50):
        logging.getLogger("a.b").error("number %d", number)
        warnings.warn(f"number {number}", stacklevel=1)


@no_leaks
def test_mocks_classes_and_exceptions_are_no_leak():
    @dataclasses.dataclass
    class Point:
        x: int

    with mock.patch("json.dumps") as dumps, pytest.raises(KeyError, match="nothing"):
        json.dumps(Point(1))
        raise KeyError("nothing")
    dumps.assert_called_once()


@no_leaks
def test_threads_and_event_loops_are_no_leak():
    thread = threading.Thread(target=make, args=(1_000_000,))
    thread.start()
    thread.join()
    asyncio.run(asyncio.sleep(0))


@no_leaks
def test_a_cache_that_fills_once_is_no_leak(tmp_path, basket):
    (tmp_path / "only once").mkdir()
    basket.append(cached(500_000) + b"y")


@no_leaks
def test_fails_for_a_leak_when_it_cannot_run_twice():
    assert "ran" not in KEPT
    KEPT.extend(["ran", make(500_000)])


@pytest.mark.heap_limit("1 MB")
class TestClassic(unittest.TestCase):
    def test_fails_in_a_marked_class(self):
        make(2_000_000)

    @no_leaks
    def test_attributes_are_no_leak(self):
        self.data = make(500_000)


def test_unmarked():
    make(30_000_000)


def test_with_a_tracer_of_its_own():
    with heapsnap.trace() as tracer:
        make(7_000_000)
    assert tracer.peak_bytes > 7_000_000
