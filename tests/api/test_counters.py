"""Counters, with PAPI's own test sequence."""

import ctypes
import gc
import mmap
import os
import sys
import threading
from itertools import repeat
from types import MappingProxyType

import pytest
from kernel_events import is_available, needs_perf

import heapsnap
from heapsnap import Counters, Event, HeapsnapError

SIZE = 1000
BLOCK_BYTES = sys.getsizeof(b"x" * SIZE)
HALF_PAGES = 2000


def make_and_drop_500():
    left = 250  # small integers are never allocated
    while left:
        b"x" * SIZE
        b"y" * SIZE
        left -= 1


def touch_pages():
    with mmap.mmap(-1, HALF_PAGES * mmap.PAGESIZE) as pages:
        for offset in range(0, len(pages), mmap.PAGESIZE):
            pages[offset] = 1


def papi_sequence(counters, half):
    """The readings, each of which should be so many halves of the work as EXPECTED_HALVES says."""
    results = [None] * 9
    for index in (0, 1, 2):
        if index == 2:
            counters.reset()
        counters.start()
        half()
        half()
        results[index] = counters.stop()
    counters.start()
    half()
    results[3] = counters.read()
    half()
    results[4] = counters.read()
    half()
    results[5] = counters.accum(counters.read())
    half()
    results[6] = counters.read()
    counters.reset()
    half()
    results[7] = counters.stop()
    counters.reset()
    results[8] = counters.read()
    return results


EXPECTED_HALVES = [2, 2, 2, 1, 2, 6, 1, 1, 0]
HALF_BYTES = 500 * BLOCK_BYTES
HALF = {"allocations": 500, "frees": 500, "bytes_allocated": HALF_BYTES, "bytes_freed": HALF_BYTES}


@pytest.fixture(autouse=True)
def quiet_interpreter():
    if sys.gettrace():
        pytest.skip("a trace function allocates too")
    gc.disable()
    yield
    gc.enable()


def test_the_papi_sequence_is_exact_for_the_heap():
    expected = [{name: halves * count for name, count in HALF.items()} for halves in EXPECTED_HALVES]
    assert papi_sequence(Counters(), make_and_drop_500) == expected
    with heapsnap.trace():
        beside_a_tracer = papi_sequence(Counters(), make_and_drop_500)
    assert beside_a_tracer == expected


@needs_perf
def test_the_papi_sequence_holds_for_page_faults():
    readings = papi_sequence(Counters("page_faults", "bytes_allocated"), touch_pages)
    assert [each["page_faults"] / HALF_PAGES for each in readings] == pytest.approx(EXPECTED_HALVES, rel=0.03)


@needs_perf
def test_threads_from_before_and_after_the_start_are_counted():
    go = threading.Event()
    earlier = threading.Thread(target=lambda: (go.wait(), touch_pages(), make_and_drop_500()), daemon=True)
    earlier.start()
    with Counters("page_faults", "bytes_allocated") as counters:
        later = threading.Thread(target=lambda: (touch_pages(), make_and_drop_500()))
        later.start()
        go.set()
        earlier.join()
        later.join()
    assert counters.read()["page_faults"] == pytest.approx(2 * HALF_PAGES, rel=0.05)
    assert counters.read()["bytes_allocated"] // HALF_BYTES == 2  # starting a thread allocates too


def test_malloc_is_counted_and_live_blocks_are_not_freed():
    malloc = ctypes.CDLL(None).malloc
    with Counters("Bytes_Allocated", Event.BYTES_FREED) as counters:
        malloc(5_000_000)
    counts = counters.read()
    assert counts["bytes_allocated"] - counts["bytes_freed"] == pytest.approx(5_000_000, abs=1000)
    assert counts[Event.BYTES_FREED] == counts["BYTES_FREED"] == counts["bytes_freed"]
    with pytest.raises(KeyError):
        counts["frees"]


def test_counters_outlast_tracers_and_each_other():
    outer, inner, tracer = Counters(), Counters(), heapsnap.Tracer()
    outer.start()
    make_and_drop_500()
    tracer.start()
    inner.start()
    make_and_drop_500()
    tracer.stop()
    make_and_drop_500()
    inner_counts = inner.stop()
    make_and_drop_500()
    outer_counts = outer.stop()
    assert (inner_counts["allocations"], outer_counts["allocations"]) == (2 * 500, 4 * 500)
    assert tracer.profile.processes[0].allocated.total_count == 500


def test_accum_takes_any_mapping():
    counters, totals = Counters("allocations").start(), {}
    for _ in repeat(None, 2):
        counters.reset()
        make_and_drop_500()
        counters.accum(totals)
    counters.stop()
    counters.reset()
    assert totals == {"allocations": 1000}
    assert counters.accum(MappingProxyType({Event.ALLOCATIONS: 5, "FREES": 1})) == {"allocations": 5, "frees": 1}


def test_dropped_counters_leave_nothing_open():
    before = os.listdir("/proc/self/fd")
    Counters().start()
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize("event", ["instructions", "cycles"])
def test_a_hardware_event_counts_or_is_an_error(event):
    if is_available(Event(event)):
        with Counters(event) as counters:
            sum(range(100_000))
        assert counters.read()[event] > 100_000
    else:
        with pytest.raises(HeapsnapError, match=f"Cannot count {event} here"):
            Counters("allocations", event)
