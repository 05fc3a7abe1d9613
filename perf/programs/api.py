"""Times one use of a profiler's Python API. Usage: api.py CASE TOOL SIZE"""

import contextlib
import importlib
import os
import sys
import time

case, tool, size = sys.argv[1], sys.argv[2], int(sys.argv[3])


def timed(action):
    start = time.perf_counter()
    action()
    print("seconds:", time.perf_counter() - start)


@contextlib.contextmanager
def tracing(depth=32):
    """Gives the function that takes a snapshot."""
    if tool == "heapsnap":
        with module.trace(depth=depth) as tracer:
            yield tracer.snapshot
    elif tool == "tracemalloc":
        module.start(depth)
        yield module.take_snapshot
        module.stop()
    elif tool == "memray":
        with module.Tracker(destination=module.FileDestination(os.devnull, True, False), trace_python_allocators=True):
            yield None
    else:
        yield None


def make_records():
    return [{"id": n, "name": f"user-{n}", "tags": [n, n + 1]} for n in range(size)]


def on_distinct_stacks(count):
    if count == 1:
        return bytearray(100)
    left = on_distinct_stacks(count // 2)
    return left, on_distinct_stacks(count - count // 2)


def trace(work):
    with tracing():
        work()


def count():
    counters = module.Counters("bytes_allocated", "allocations")
    counters.start()
    make_records()
    counters.stop()


if case == "import":
    timed(lambda: importlib.import_module(tool))
    sys.exit()
module = tool == "bare" or importlib.import_module(tool)
if case == "start-stop":
    importlib.import_module("pandas")
    trace(list)  # the first use imports the rest of the tool
    timed(lambda: trace(list))
elif case in ("trace", "counters"):
    trace(list)
    timed(count if (case, tool) == ("counters", "heapsnap") else lambda: trace(make_records))
else:
    with tracing() as take_snapshot:
        before = take_snapshot()
        kept = on_distinct_stacks(size)
        if case == "snapshot":
            timed(take_snapshot)
        else:
            after = take_snapshot()
    if case == "compare":
        timed(lambda: after.compare_to(before, "lineno"))
