"""The in-process tracer, with both engines."""

import sys
import threading
import tracemalloc

import pytest

import heapsnap
from heapsnap import HeapsnapError, Tracer
from heapsnap_ext.api import embedded_core

MB = 1_000_000
BLOCK_BYTES = sys.getsizeof(bytes(MB))


@pytest.fixture(params=["hooks", "tracemalloc"])
def engine(request):
    return request.param


def block():
    return b"x" * MB


BLOCK_LINE = block.__code__.co_firstlineno + 1


def nested(depth):
    return nested(depth - 1) if depth else block()


def on_block_line(snapshot):
    return [(each.size, each.count) for each in snapshot.statistics() if each.function == "block"]


def test_snapshots_compare_by_line(engine):
    older = block()
    with heapsnap.trace(depth=100, tracer=engine) as tracer:
        dropped = block()
        before = tracer.snapshot("before")
        kept = [block() for _ in range(4)]
        del dropped, older
        after = tracer.snapshot("after")
    assert 4 * BLOCK_BYTES <= after.heap_bytes < 4 * BLOCK_BYTES + 2000
    top = after.compare_to(before)[0]
    assert (top.filename, top.lineno, top.function) == (__file__, BLOCK_LINE, "block")
    assert (top.size, top.count, top.size_diff, top.count_diff) == (len(kept) * BLOCK_BYTES, 4, 3 * BLOCK_BYTES, 3)
    assert before.compare_to(after)[0].size_diff == -3 * BLOCK_BYTES


def test_a_saved_profile_has_the_peak_the_labels_and_the_source(engine, tmp_path):
    with heapsnap.trace(tracer=engine) as tracer:
        kept = [block(), block(), block()]
        tracer.snapshot("three é\udcff")
        del kept[1:]
    tracer.profile.save(tmp_path / "out.hs")
    profile = heapsnap.load(tmp_path / "out.hs")
    largest = profile.peak.tree.children[0]
    assert (largest.frame.function, largest.size_bytes) == ("block", 3 * BLOCK_BYTES)
    assert on_block_line(profile.snapshot("three é\udcff")) == [(3 * BLOCK_BYTES, 3)]
    assert on_block_line(profile.end) == [(BLOCK_BYTES, 1)]
    assert (tracer.heap_bytes, tracer.peak_bytes) == (profile.end.heap_bytes, profile.peak.heap_bytes)
    assert 'return b"x" * MB' in profile.summary()


def test_named_snapshots_outlast_thinning(engine):
    with heapsnap.trace(tracer=engine) as tracer:
        for number in range(150):
            tracer.snapshot(f"step {number}")
            block()
    labels = [snapshot.label for snapshot in tracer.profile.snapshots if snapshot.label]
    assert labels == [f"step {number}" for number in range(150)]


def test_the_peak_can_be_reset(engine):
    with heapsnap.trace(tracer=engine) as tracer:
        kept = [block(), block(), block()]
        tracer.snapshot()
        del kept[1:]
        assert tracer.peak_bytes // MB == 3
        tracer.reset_peak()
        kept.append(block())
        tracer.snapshot()
        kept.clear()
    assert on_block_line(tracer.profile.peak) == [(2 * BLOCK_BYTES, 2)]


def test_own_work_never_shows(engine, tmp_path):
    path = str(tmp_path / "out.hs")
    with heapsnap.trace(depth=1, tracer=engine) as tracer:
        kept = block()
        first = tracer.snapshot("first")
        statistics = first.statistics("traceback")
        differences = tracer.snapshot().compare_to(first)
        tree = first.tree
        profile = tracer.profile
        profile.save(path)
        converted = heapsnap.to_tracemalloc(first)
        last = tracer.snapshot()
    assert kept and statistics and differences and tree and converted
    assert {each.filename for each in last.statistics()} == {__file__}
    assert last.heap_bytes - BLOCK_BYTES < 1000


def test_a_deep_stack_keeps_its_innermost_frames(engine):
    with heapsnap.trace(depth=3, tracer=engine) as tracer:
        kept = nested(10)
    assert kept
    traceback = tracer.profile.end.statistics("traceback")[0].traceback
    assert [frame.function for frame in traceback] == ["[stack cut]", "nested", "nested", "block"]


def test_any_thread_may_start_and_stop_it(engine):
    tracer, kept = Tracer(tracer=engine), []
    for step in (tracer.start, lambda: kept.append(block()), tracer.stop) * 3:
        thread = threading.Thread(target=step)
        thread.start()
        thread.join()
    assert not tracer.is_tracing
    assert on_block_line(tracer.profile.end) == [(BLOCK_BYTES, 1)]


def test_an_exception_stops_it_and_keeps_the_profile(engine):
    with pytest.raises(ZeroDivisionError), heapsnap.trace(tracer=engine) as tracer:
        kept = block()
        len(kept) / 0
    assert not tracer.is_tracing and not tracemalloc.is_tracing()
    assert on_block_line(tracer.profile.end) == [(BLOCK_BYTES, 1)]


def test_misuse_gets_a_sentence(engine):
    tracer = Tracer(tracer=engine)
    with pytest.raises(HeapsnapError, match="has not started"):
        tracer.snapshot()
    with tracer:
        with pytest.raises(HeapsnapError, match="already running"):
            tracer.start()
        with pytest.raises(HeapsnapError, match="already"):
            Tracer(tracer=engine).start()
        assert tracer.is_tracing
    tracer.stop()
    with pytest.raises(HeapsnapError, match="has stopped"):
        tracer.snapshot()


@pytest.mark.parametrize(
    "options",
    [{"depth": 0}, {"depth": 1025}, {"depth": "9"}, {"tracer": "x"}, {"tracer": "tracemalloc", "native": True}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(HeapsnapError):
        Tracer(**options)


def test_the_tracemalloc_engine_samples_a_peak_between_snapshots():
    with heapsnap.trace(tracer="tracemalloc") as tracer:
        kept = block()
        while tracer._engine._peak.heap_bytes < MB:  # every public way to ask would take a reading itself
            threading.Event().wait(0.001)
        del kept
    assert on_block_line(tracer.profile.peak) == [(BLOCK_BYTES, 1)]
    assert tracer.profile.processes[0].peak_is_sampled


def test_an_unknown_python_gets_tracemalloc_unless_the_hooks_were_asked_for(monkeypatch):
    monkeypatch.setattr(embedded_core, "start", lambda *arguments: embedded_core.UNKNOWN_PYTHON)
    with heapsnap.trace() as tracer:
        kept = block()
    assert on_block_line(tracer.profile.end) == [(sys.getsizeof(kept), 1)] and tracer.profile.combined.peak_is_sampled
    with pytest.raises(HeapsnapError, match="cannot read this version"):
        Tracer(tracer="hooks").start()
