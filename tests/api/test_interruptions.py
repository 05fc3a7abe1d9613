"""The API under Ctrl-C, finalisers, forks and a recording that is cut short."""

import itertools
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_runs import run_script

import heapsnap

MB = 1_000_000
ENGINES = ["hooks", "tracemalloc"]


def block():
    return b"x" * MB


def block_count(snapshot):
    return sum(each.count for each in snapshot.statistics() if each.function == "block")


def at_call(number, event, action):
    """Runs the action, with `event` as the nth function starts or returns: the places where Python takes a signal.

    False if there were fewer.
    """
    calls = itertools.count()

    def profiler(frame, kind, argument):
        is_heapsnaps = "/heapsnap/" in frame.f_code.co_filename and frame.f_code.co_name != "<genexpr>"
        if is_heapsnaps and kind in ("call", "c_return") and next(calls) == number:
            event()

    try:
        sys.setprofile(profiler)
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(calls) > number


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("engine", ENGINES)
def test_an_interrupt_anywhere_in_a_start_or_a_stop_leaves_nothing_running(engine):
    def trace():
        with heapsnap.trace(tracer=engine):
            pass

    trace()
    for number in itertools.count():
        was_interrupted = at_call(number, interrupt, trace)
        assert not tracemalloc.is_tracing()
        with heapsnap.trace(tracer=engine) as tracer:
            kept = block()
        assert tracer.heap_bytes // MB == len(kept) // MB
        if not was_interrupted:
            break
    assert number > 20
    with ThreadPoolExecutor() as pool:  # no lock was left held
        assert pool.submit(lambda: tracer.heap_bytes).result(60)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_reentered", [False, True], ids=["interrupted", "read again from within"])
def test_a_profile_is_whole_whatever_happens_while_it_is_read(engine, is_reentered):
    def read():
        assert (block_count(snapshot), block_count(tracer.profile.end)) == (2, 3)

    for number in (int(1.4**power) + power for power in itertools.count()):
        with heapsnap.trace(tracer=engine) as tracer:
            kept = [block(), block()]
            snapshot = tracer.snapshot()
            kept.append(block())
        if not at_call(number, read if is_reentered else interrupt, read):
            break
        read()
    assert number > 100


@pytest.mark.parametrize("engine", ENGINES)
def test_a_finaliser_can_read_a_tracer_as_python_shuts_down(engine):
    script = f"""
    class Report:
        def __del__(self):
            print(self.tracer.profile.top(1)[0].size // 1000, self.tracer.profile.end.statistics()[0].size // 1000)
    report = Report()
    with heapsnap.trace(tracer="{engine}") as report.tracer:
        kept = bytearray(900_000)
    """
    result = run_script(script)
    assert (result.stdout, result.stderr) == ("900 900\n", "")


def test_a_fork_waits_for_another_thread_s_first_snapshot():
    script = """
    import signal
    class Finder:
        def find_spec(self, name, *rest):
            if name == "heapsnap.collect.frames" and not is_importing.is_set():
                is_importing.set()
                has_forked.wait(0.3)
    def snapshot():
        with heapsnap.trace() as tracer:
            return tracer.snapshot().statistics()
    is_importing, has_forked = threading.Event(), threading.Event()
    sys.meta_path.insert(0, Finder())
    threading.Thread(target=snapshot).start()
    is_importing.wait()
    if not os.fork():
        signal.alarm(30)
        snapshot()
        os._exit(0)
    has_forked.set()
    print(os.wait()[1])
    """
    assert run_script(script).stdout == "0\n"


def test_a_forked_child_does_not_inherit_tracemalloc():
    script = """
    import tracemalloc
    with heapsnap.trace(tracer="tracemalloc") as tracer:
        if not os.fork():
            print(tracer.is_tracing, tracemalloc.is_tracing())
            with heapsnap.trace(tracer="tracemalloc") as own:
                kept = bytearray(2_000_000)
            print(own.heap_bytes // 1_000_000, flush=True)
            os._exit(0)
        os.wait()
        print(tracer.is_tracing)
    """
    assert run_script(script).stdout == "False False\n2\nTrue\n"


def test_no_bare_figure_comes_from_a_recording_that_stopped():
    script = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
    with heapsnap.trace() as tracer:
        for number in range(100_000):
            exec(compile("[]", f"{number:0200}", "exec"))
        kept = bytes(50_000_000)
    for figure in ("heap_bytes", "peak_bytes"):
        try:
            getattr(tracer, figure)
        except heapsnap.HeapsnapError as error:
            print("is incomplete" in str(error))
    print(tracer.profile.processes[0].caveats[0].kind.name)
    """
    assert run_script(script).stdout == "True\nTrue\nSTOPPED_EARLY\n"
