"""Event names, perf_event_open and `heapsnap events`."""

import errno
import pickle
import subprocess
import sys

import pytest
from kernel_events import is_available, needs_perf
from python_runs import run_script
from support import heapsnap

from heapsnap import Event, EventKind, HeapsnapError
from heapsnap.api import perf_events
from heapsnap.api.perf_events import PerfCounter

TOUCH_PAGES = """
import mmap, os, sys, threading
def touch():
    pages = mmap.mmap(-1, 2000 * mmap.PAGESIZE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    for offset in range(0, len(pages), mmap.PAGESIZE):
        pages[offset] = 1
print(flush=True)
input()
thread = threading.Thread(target=touch)
thread.start()
thread.join()
touch()
if not os.fork():
    touch()
    os._exit(0)
os.wait()
os._exit(0)
"""


@pytest.mark.parametrize("event", Event)
def test_names_and_codes_map_both_ways_in_any_case(event):
    name = str(event)
    assert name == f"{event}" == event.name.lower()
    for spelling in (name, name.upper(), name.title(), name.replace("_", "-")):
        assert Event(spelling) is Event[spelling] is event
    assert Event(event.code) is pickle.loads(pickle.dumps(event)) is event


def test_kinds_print_by_name():
    assert f"{Event.FREES.kind} {Event.PAGE_FAULTS.kind:>9} {EventKind('Hardware')!s}" == "heap  software hardware"


@pytest.mark.parametrize("unknown", ["cache_misses", "", 0, 99, None])
def test_an_unknown_event_lists_the_known_ones(unknown):
    with pytest.raises(HeapsnapError, match=r"^There is no Event .*choose from allocations, frees"):
        Event(unknown)


@needs_perf
def test_another_process_is_counted_with_its_threads_and_without_its_children():
    with subprocess.Popen([sys.executable, "-c", TOUCH_PAGES], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        counter = PerfCounter(Event.PAGE_FAULTS, child.pid)
        child.communicate(b"\n")
    assert 4000 <= counter.read() < 4500
    counter.close()


@needs_perf
def test_the_task_clock_lies_between_the_thread_s_processor_time_and_the_wall_time():
    """It includes the time that a virtual machine's host takes away, which the thread's own clock does not."""
    script = """
    import time
    from heapsnap.api.perf_events import PerfCounter
    began_ns = time.monotonic_ns()
    counter, before_ns = PerfCounter(heapsnap.Event.TASK_CLOCK), time.thread_time_ns()
    while time.thread_time_ns() - before_ns < 50_000_000:
        sum(range(10_000))
    print(counter.read(), time.monotonic_ns() - began_ns)
    """
    counted_ns, wall_ns = map(int, run_script(script).stdout.split())
    assert 0.9 * 50_000_000 < counted_ns < 1.01 * wall_ns


@pytest.mark.parametrize(
    ("number", "cause"), [(errno.ENOENT, "virtual machines"), (errno.EACCES, "perf_event_paranoid")]
)
def test_a_missing_counter_is_an_error_with_its_cause(monkeypatch, number, cause):
    def refuse(*arguments):
        raise OSError(number, "refused")

    monkeypatch.setattr(perf_events, "open_event", refuse)
    with pytest.raises(HeapsnapError, match=f"Cannot count instructions here: .*{cause}"):
        PerfCounter(Event.INSTRUCTIONS)


def test_the_command_says_which_events_this_machine_has():
    rows = [line.split() for line in heapsnap("events").stdout.splitlines()[1 : 1 + len(Event)]]
    assert [row[:4] for row in rows] == [
        [str(event), str(event.code), str(event.kind), "yes" if is_available(event) else "no"] for event in Event
    ]
