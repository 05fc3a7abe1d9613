"""Massif's options of `heapsnap run`, against known numbers."""

import re
import sys
from itertools import pairwise

import pytest
from support import ROOT, compile_program, compile_text, heapsnap, require, run

from heapsnap import formats

SPIKE_BYTES = 1 << 20
AT_END = {"by_int;take": 1000, "by_double;take": 2000, "regrow": 8000, "by_inlined;inlined": 4000}
STEPS = "#include <stdlib.h>\nvoid *volatile p;\nint main(void) { for (int i = 0; i < 5000; i++) p = malloc(100); }\n"
DEEP = """#include <stdlib.h>
__attribute__((noinline)) int descend(int depth) {
    volatile char room[10000] = {0};
    void *volatile block = malloc(1);
    return (depth ? descend(depth - 1) : 0) + room[0] + !block;
}
int main(void) { return descend(99); }
"""
MAPPER = """#include <sys/mman.h>
__attribute__((noinline)) int map(void) {
    return mmap(0, 50 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
}
int main(void) { return map() * 2; }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = ROOT / "tests/programs/massif/options.cpp"
    # Without libstdc++, which keeps a block of its own.
    return compile_program(source, tmp_path_factory.mktemp("options") / "options", "-Wl,--as-needed")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return compile_text(STEPS, tmp_path_factory.mktemp("steps") / "steps.c")


@pytest.fixture
def record(tmp_path):
    def record(*arguments, file="out.hs", **options):
        heapsnap("run", "-q", *arguments, cwd=tmp_path, **options)
        return formats.load(tmp_path / file)

    return record


def below_main(snapshot):
    heap = {}
    for stack, size_bytes, _ in snapshot.usage:
        names = [re.sub(r".*::|\(.*", "", frame.name) for frame in snapshot.stacks.traceback(stack)]
        key = ";".join(names[names.index("main") + 1 :] if "main" in names else names)
        heap[key] = heap.get(key, 0) + size_bytes
    return heap


def test_the_defaults(record, program):
    profile = record(program)
    assert profile.time_unit == "B" and profile.peak.heap_bytes == SPIKE_BYTES + 3000
    assert below_main(profile.end) == AT_END
    assert profile.end.extra_bytes == 4 * 8 + 8  # 1000 is padded to 1008


@pytest.mark.parametrize(
    ("options", "extra_bytes"),
    [(["--heap-admin=0"], 12), (["--heap-admin=100"], 112), (["--alignment=64", "--heap-admin=4"], 32)],
)
def test_admin_and_alignment_set_the_extra_bytes(record, steps, options, extra_bytes):
    end = record(*options, steps).end
    assert (end.heap_bytes, end.extra_bytes, end.time) == (500_000, 5000 * extra_bytes, 5000 * (100 + extra_bytes))


@pytest.mark.parametrize(
    ("names", "moved"),
    [
        (["pool::take(int)"], {"by_int;take": "by_int"}),
        (["pool::take"], {"by_int;take": "by_int", "by_double;take": "by_double"}),
        (["inlined"], {"by_inlined;inlined": "by_inlined"}),
        (["by_int()"], {}),  # it is not innermost
        (["by_int()", "pool::take(int)"], {"by_int;take": ""}),
    ],
)
def test_alloc_fn_passes_blocks_to_the_caller(record, program, names, moved):
    profile = record(*(f"--alloc-fn={name}" for name in names), program)
    assert below_main(profile.end) == {moved.get(stack, stack): size for stack, size in AT_END.items()}


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        (["--ignore-fn=pool::take(double)"], ["by_double;take"]),
        (["--ignore-fn=inlined"], ["by_inlined;inlined", "regrow"]),  # a realloc of an ignored block is ignored
        (["--ignore-fn=by_int()"], []),  # it does not allocate directly
        (["--ignore-fn=by_int()", "--alloc-fn=pool::take(int)"], ["by_int;take"]),
    ],
)
def test_ignore_fn_leaves_blocks_out(record, program, options, gone):
    end = record(*options, program).end
    assert below_main(end) == {stack: size for stack, size in AT_END.items() if stack not in gone}
    assert end.heap_bytes == end.usage.total_bytes


def test_ignored_blocks_are_in_no_total(record, program):
    profile = record("--ignore-fn=spike()", program)
    assert below_main(profile.peak) == AT_END
    assert profile.end.time == profile.end.total_bytes
    assert profile.processes[0].allocated.total_bytes < SPIKE_BYTES


def test_both_take_python_functions(record, tmp_path):
    (tmp_path / "job.py").write_text(
        "class Pool:\n"
        "    def take(self, size): return bytearray(size)\n"
        "def spike(): bytearray(90 << 20)\n"
        "def load(): return Pool().take(30 << 20)\n"
        "spike()\n"
        "kept = load()\n"
    )
    profile = record("--alloc-fn=Pool.take", "--ignore-fn=spike", sys.executable, "job.py")
    assert 30 << 20 < profile.peak.heap_bytes < 40 << 20
    largest = profile.peak.tree.children[0]
    assert (largest.frame.function, largest.size_bytes >> 20) == ("load", 30)


def test_depth_keeps_the_innermost_frames(record, program):
    assert below_main(record("--depth=1", program).end)["[stack cut];take"] == 3000


def test_heap_no_records_no_blocks(record, steps):
    assert record("--heap=no", steps).peak.total_bytes == 0


def test_stacks_yes_measures_the_stack(record, tmp_path):
    deep = compile_text(DEEP, tmp_path / "deep.c")
    assert record(deep).peak.stack_bytes == 0
    assert 1_000_000 <= record("--stacks=yes", deep).peak.stack_bytes < 1_030_000
    peak = record("--stacks=yes", "--heap=no", deep).peak
    assert peak.heap_bytes == 0 and peak.stack_bytes >= 1_000_000


def test_pages_as_heap_counts_mappings(record, tmp_path):
    mapper = compile_text(MAPPER, tmp_path / "mapper.c")
    assert record(mapper).peak.heap_bytes == 0
    profile = record("--pages-as-heap=yes", "--massif-out-file=pages", mapper, file="pages")
    assert profile.pages_as_heap and below_main(profile.peak)["map"] == 50 << 20


@pytest.mark.parametrize("limit", [10, 100, 1000])
def test_snapshots_are_limited_and_evenly_spread(record, steps, limit):
    times = [snapshot.time for snapshot in record(f"--max-snapshots={limit}", steps).snapshots]
    assert 0.45 * limit <= len(times) <= limit
    assert max(later - earlier for earlier, later in pairwise(times)) <= 2.6 * times[-1] / limit


def test_time_in_milliseconds(record):
    profile = record("--time-unit=ms", require("sleep"), "0.05")
    assert profile.time_unit == "ms" and 50 <= profile.end.time <= profile.end.elapsed_ns / 1e6 + 1


def test_massif_out_file_follows_threshold_and_frequency(record, program, steps, tmp_path):
    record("--massif-out-file=m", "--threshold=20", "--peak-inaccuracy=5", program, file="m")
    assert "n0: 3000 in 2 places, all below massif's threshold (20.00%)" in (tmp_path / "m").read_text()
    assert "(20.00%)" in run(require("ms_print"), tmp_path / "m").stdout
    snapshots = record("--massif-out-file=m", "--detailed-freq=7", steps, file="m").snapshots
    detailed = [number for number, snapshot in enumerate(snapshots[:-1]) if snapshot.has_tree]
    assert detailed[:4] == [6, 13, 20, 27]


def test_massif_out_file_expands_its_name(tmp_path):
    arguments = ["--massif-out-file=massif.%q{JOB}.%%.%p", "sh", "-c", "echo $$"]
    pid = int(heapsnap("run", *arguments, cwd=tmp_path, env={"JOB": "seven"}).stdout)
    assert (tmp_path / f"massif.seven.%.{pid}").read_text().startswith("desc: ")


@pytest.mark.parametrize(("answer", "peaks"), [("yes", 2), ("no", 0)])
def test_trace_children_writes_a_massif_file_for_each_process(steps, tmp_path, answer, peaks):
    options = [f"--trace-children={answer}", "--massif-out-file=massif.out.%p"]
    heapsnap("run", *options, "sh", "-c", f"{steps}; {steps}; true", cwd=tmp_path)
    sizes = [formats.load(file).peak.heap_bytes for file in tmp_path.glob("massif.out.*")]
    assert sizes.count(500_000) == peaks < len(sizes)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--alignment=24"], "alignment"),
        (["--heap-admin=-1"], "heap-admin"),
        (["--threshold=101"], "threshold"),
        (["--detailed-freq=0"], "detailed-freq"),
        (["--max-snapshots=1"], "max-snapshots"),
        (["--depth=1025"], "depth"),
        (["--stacks=maybe"], "stacks"),
        (["--pages-as-heap=yes", "--stacks=yes"], "stacks"),
        (["--massif-out-file=%q{HEAPSNAP_UNSET}"], "HEAPSNAP_UNSET"),
        (["--massif-out-file=%z"], "%z"),
    ],
)
def test_a_bad_option_is_refused_before_the_program_starts(options, cause, tmp_path):
    assert cause in heapsnap("run", *options, "touch", "ran", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
