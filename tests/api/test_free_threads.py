"""The API on a free-threaded build. tests/installs.py runs this folder on one."""

import sys

import pytest
from python_runs import run_script

pytestmark = pytest.mark.skipif("t" not in sys.abiflags, reason="this interpreter has a GIL")


def test_no_module_turns_the_gil_on():
    script = """
    import importlib, pkgutil, heapsnap_ext
    for module in pkgutil.walk_packages(heapsnap_ext.__path__, "heapsnap_ext."):
        if module.name.count(".") == 2:
            importlib.import_module(module.name)
    with heapsnap.trace(native=True) as tracer:
        kept = ctypes.CDLL(None).malloc(1_000_000)
    print(bool(tracer.profile.summary()), sys._is_gil_enabled())
    """
    assert run_script(script).stdout == "True False\n"


def test_tracers_come_and_go_while_threads_allocate():
    script = """
    def churn():
        while not done.is_set():
            [(number * 0.5, {}) for number in range(1000)]
    def keep(items):
        for index in range(len(items)):
            items[index] = index * 0.5
    done, counts = threading.Event(), set()
    threads = [threading.Thread(target=churn) for _ in range(3)]
    [thread.start() for thread in threads]
    for _ in range(50):
        items = [None] * 200
        with heapsnap.trace() as tracer:
            keep(items)
        counts |= {row.count for row in tracer.profile.end.top(group_by="function", focus="keep")}
    done.set()
    print(counts)
    """
    assert run_script(script).stdout == "{200}\n"
