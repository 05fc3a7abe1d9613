"""Snapshot statistics, comparisons and filters, with tracemalloc as the oracle."""

import random
import sys
import tracemalloc

import pytest
from support import run

import heapsnap
from heapsnap import Filter, Frame, HeapsnapError, Snapshot
from heapsnap.model import StackTableBuilder, Usage
from heapsnap.model.frame import IMPORT_FRAME, INTERPRETER_FRAME, UNKNOWN_FRAME


def random_traces(seed):
    rng = random.Random(seed)
    places = [(f"/src/{file}.py", line) for file in ("a", "b", "lib/c") for line in range(1, 5)]
    stacks = [tuple(rng.choices(places, k=rng.randint(1, 6))) for _ in range(60)]
    traces = [(0, rng.randint(1, 5000), stack, len(stack)) for stack in rng.choices(stacks, k=400)]
    return tracemalloc.Snapshot(traces, 6)


def theirs(statistics, *fields):
    return {
        tuple((frame.filename, frame.lineno) for frame in each.traceback): [getattr(each, name) for name in fields]
        for each in statistics
    }


def ours(statistics, *fields):
    rows = {
        tuple((frame.file, frame.line) for frame in each.traceback): [getattr(each, name) for name in fields]
        for each in statistics
    }
    assert len(rows) == len(statistics)
    return rows


def snapshot_of(*rows):
    builder = StackTableBuilder()
    usage = Usage.from_rows((builder.add(frames), size, 1) for size, *frames in rows)
    return Snapshot(time=0, heap_bytes=usage.total_bytes, stacks=builder.table, changes=usage)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("key", ["lineno", "filename", "traceback"])
def test_statistics_and_differences_are_those_of_tracemalloc(seed, key):
    new, old = random_traces(seed), random_traces(seed + 100)
    our_new, our_old = heapsnap.from_tracemalloc(new), heapsnap.from_tracemalloc(old)
    statistics = our_new.statistics(key)
    assert ours(statistics, "size", "count") == theirs(new.statistics(key), "size", "count")
    assert statistics == sorted(statistics, reverse=True)
    fields = "size", "count", "size_diff", "count_diff"
    differences, expected = our_new.compare_to(our_old, key), new.compare_to(old, key)
    assert ours(differences, *fields) == theirs(expected, *fields)
    assert [abs(each.size_diff) for each in differences] == [abs(each.size_diff) for each in expected]


@pytest.mark.parametrize(
    "filters",
    [
        [],
        [(True, "*/a.py")],
        [(True, "*/a.py"), (True, "*/lib/*", 2)],
        [(False, "*/b.py", None, True)],
        [(True, "*/lib/*", None, True), (False, "*/a.py"), (False, "*/b.py", 3, True)],
        [(True, "nothing")],
    ],
)
def test_filters_are_those_of_tracemalloc(filters):
    source, their_filters = random_traces(1), [tracemalloc.Filter(*each) for each in filters]
    expected = theirs(source.filter_traces(their_filters).statistics("traceback"), "size", "count")
    for kind in ([Filter(*each) for each in filters], their_filters):
        filtered = heapsnap.from_tracemalloc(source).filter_traces(kind)
        assert ours(filtered.statistics("traceback"), "size", "count") == expected
        assert filtered.heap_bytes == sum(size for size, _ in expected.values())


@pytest.mark.parametrize(
    "filters",
    [
        [tracemalloc.DomainFilter(True, 7)],
        [tracemalloc.DomainFilter(False, 0), tracemalloc.Filter(True, "*/a.py")],
        [tracemalloc.Filter(True, "*/b.py", domain=7), tracemalloc.Filter(True, "*/a.py", domain=0)],
    ],
)
def test_domains_are_those_of_tracemalloc(filters):
    traces = [(7 * (index % 2), *trace[1:]) for index, trace in enumerate(random_traces(3).traces._traces)]
    source = tracemalloc.Snapshot(traces, 6)
    expected = source.filter_traces(filters).statistics("traceback")
    converted = heapsnap.from_tracemalloc(source)
    assert ours(converted.filter_traces(filters).statistics("traceback"), "size") == theirs(expected, "size")
    assert heapsnap.to_tracemalloc(converted).filter_traces(filters).statistics("traceback") == expected
    with pytest.raises(HeapsnapError, match="Only tracemalloc has domains"):
        snapshot_of((1, Frame("f"))).filter_traces(filters)


def test_the_usual_filters_remove_imports_and_unknown_places():
    own = Frame("f", "a.py", 1)
    snapshot = snapshot_of((1, own), (2, own, IMPORT_FRAME), (4, INTERPRETER_FRAME), (8, UNKNOWN_FRAME), (16,))
    usual = [tracemalloc.Filter(False, "<frozen importlib._bootstrap>"), tracemalloc.Filter(False, "<unknown>")]
    assert snapshot.filter_traces(usual).heap_bytes == 1


def test_a_conversion_there_and_back_keeps_every_stack():
    source = random_traces(2)
    back = heapsnap.to_tracemalloc(heapsnap.from_tracemalloc(source))
    assert back.statistics("traceback") == source.statistics("traceback")


def test_a_conversion_keeps_the_mark_of_a_cut_stack():
    cut = heapsnap.from_tracemalloc(tracemalloc.Snapshot([(0, 10, (("a.py", 1),), 9)], 1))
    assert [frame.function for frame in cut.statistics("traceback")[0].traceback] == ["[stack cut]", "???"]
    (trace,) = heapsnap.to_tracemalloc(cut).traces
    assert len(trace.traceback) == 1 < trace.traceback.total_nframe


def test_a_conversion_names_functions_from_their_source(tmp_path):
    path = tmp_path / "shapes.py"
    path.write_text("class Shape:\n    def grow(self):\n        a = 1\n        b = 2\nc = 3\n")
    traces = [(0, size, ((str(path), line),), 1) for size, line in ((1, 3), (2, 4), (8, 5))]
    statistics = heapsnap.from_tracemalloc(tracemalloc.Snapshot(traces, 1)).statistics("function")
    assert [(each.function, each.size, each.count) for each in statistics] == [("<module>", 8, 1), ("Shape.grow", 3, 2)]


def test_cumulative_statistics_count_a_recursive_frame_once():
    main, walk = Frame("main", "a.c", 1), Frame("walk", "a.c", 9)
    statistics = snapshot_of((100, main, walk, walk), (10, main)).statistics("lineno", cumulative=True)
    assert [(each.lineno, each.size, each.count) for each in statistics] == [(1, 110, 2), (9, 100, 1)]


def test_calls_on_one_line_are_one_place_and_stripped_code_keeps_its_offsets():
    named = [Frame("f", "a.c", 3, "/bin/a", address) for address in (16, 32)]
    stripped = [Frame("", module="/lib/b.so", address=address) for address in (16, 32)]
    snapshot = snapshot_of((8, named[0]), (8, named[1]), (4, stripped[0]), (2, stripped[1]), (1,))
    for key in ("lineno", "function", "traceback"):
        assert [each.size for each in snapshot.statistics(key)] == [16, 4, 2, 1]
    assert [str(each) for each in snapshot.statistics("filename")] == [
        "a.c: 16 B in 2 blocks",
        "/lib/b.so: 6 B in 2 blocks",
        "[unknown]: 1 B in 1 block",
    ]


def test_a_difference_prints_its_place_as_plain_text():
    (difference,) = snapshot_of((2048, Frame("\x1b[2J", "a.py", 7))).compare_to(snapshot_of())
    assert str(difference) == r"a.py:7 in \x1b[2J: 2.0 KiB (+2.0 KiB) in 1 block (+1)"


def test_bad_groupings_and_missing_trees_are_refused():
    with pytest.raises(HeapsnapError, match="choose lineno, function"):
        snapshot_of().statistics("line")
    with pytest.raises(HeapsnapError, match="cannot be cumulative"):
        snapshot_of().statistics("traceback", cumulative=True)
    with pytest.raises(HeapsnapError, match="no tree"):
        Snapshot(time=0, heap_bytes=5, stacks=StackTableBuilder().table).statistics()


def test_importing_the_package_loads_nothing_else():
    script = "import sys; known = set(sys.modules); import heapsnap; print(*set(sys.modules) - known)"
    loaded = run(sys.executable, "-c", script).stdout.split()
    own = {name for name in loaded if name.startswith("heapsnap") and "cython" not in name}
    assert own == {"heapsnap", "heapsnap_ext", "heapsnap_ext.base", "heapsnap_ext.base.unrecorded"}
    assert not {"typing", "dataclasses", "enum", "threading"} & set(loaded)


def test_every_public_name_is_there_for_type_checkers_too():
    with open(heapsnap.__file__) as source:
        text = source.read()
    for name in heapsnap.__all__:
        assert getattr(heapsnap, name).__name__ == name
        assert f"import {name} as {name}\n" in text
    assert not hasattr(heapsnap, "Tracers")
