"""Reading and writing massif.out, with Valgrind, heaptrack and ms_print as the judges."""

import os
import pty
import random
import re
from pathlib import Path

import pytest
from profiles import heap_of, profile_of
from support import compile_program, heapsnap, require, run

from heapsnap.errors import HeapsnapError
from heapsnap.formats import hs, load, massif_import
from heapsnap.model import Frame

SAMPLE = """\
desc: --time-unit=B
cmd: ./prog 1
time_unit: B
#-----------
snapshot=0
#-----------
time=0
mem_heap_B=0
mem_heap_extra_B=0
mem_stacks_B=0
heap_tree=empty
#-----------
snapshot=1
#-----------
time=1024
mem_heap_B=1000
mem_heap_extra_B=24
mem_stacks_B=0
heap_tree=peak
n2: 1000 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n2: 995 0x4005F4: grow (a.c:9)
  n0: 600 0x400610: main (a.c:1)
  n0: 395 0x400620: load (in /lib/libload.so)
 n0: 5 in 2 places, all below massif's threshold (1.00%)
#-----------
snapshot=2
#-----------
time=1640
mem_heap_B=400
mem_heap_extra_B=8
mem_stacks_B=0
heap_tree=empty
"""
SAMPLE_PEAK = {"main;grow": 600, "load;grow": 395, "[below Massif's threshold]": 5}


def read(text):
    return massif_import.read(text.encode(), "massif.out.42")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = Path(__file__).parents[1] / "programs/massif/table.cpp"
    return compile_program(source, tmp_path_factory.mktemp("massif") / "table", "-O0")


def massif(program, *options):
    path = program.with_name("massif.out")
    run(require("valgrind"), "--tool=massif", f"--massif-out-file={path}", *options, program)
    return path


def assert_classic(*arguments):
    expected = run(require("ms_print"), *arguments).stdout
    found = heapsnap("print", "--classic", *arguments).stdout
    assert re.sub(r"(?m)(?<=\{lambda\(int\))#.*", "", found) == expected
    return found


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n# saved by hand\n" + text.replace("\n", " \n\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("mem_heap_B", "MEM_HEAP_B").replace("=peak", "=Peak"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(change):
    profile = read(change(SAMPLE))
    (process,) = profile.processes
    assert (process.pid, process.command, process.notes, profile.time_unit) == (42, ("./prog", "1"), (), "B")
    assert [(s.time, s.total_bytes) for s in process.snapshots] == [(0, 0), (1024, 1024), (1640, 408)]
    assert heap_of(profile.peak) == SAMPLE_PEAK


@pytest.mark.parametrize(
    ("label", "frame"),
    [
        ("0x1F: f(int) (a.cpp:3)", Frame("f(int)", "a.cpp", 3, address=31)),
        (
            "0x1F: f(void (*)(int)) (in /my (old) lib.so)",
            Frame("f(void (*)(int))", module="/my (old) lib.so", address=31),
        ),
        ("0x1F: (within /lib/ld-2.6.so)", Frame("", module="/lib/ld-2.6.so", address=31)),
        ("0x1F: (below main) (libc-start.c:308)", Frame("(below main)", "libc-start.c", 308, address=31)),
        ("0x1f: f (/usr/lib/libf.so)", Frame("f", module="/usr/lib/libf.so", address=31)),
        ("0x1F: ???", Frame("", address=31)),
        ("0x1F: operator()(int)", Frame("operator()(int)", address=31)),
    ],
)
def test_frames_of_every_spelling(label, frame):
    assert massif_import.parse_frame(label) == frame


def test_a_cut_file_gives_its_whole_snapshots_and_says_so():
    ends = [match.start() for match in re.finditer(r"\n#-+\nsnapshot", SAMPLE)][1:]
    for length in range(5, len(SAMPLE) - 1):
        whole = sum(end <= length for end in ends)
        if not whole:
            with pytest.raises(HeapsnapError, match="cut short"):
                read(SAMPLE[:length])
            continue
        process = read(SAMPLE[:length]).combined
        assert len(process.snapshots) == whole, length
        assert bool(process.notes) == (length - ends[whole - 1] > 1), length


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("time_unit: B", "time_unit: weeks", "line 3: the time unit"),
        ("time_unit: B\n", "", "line 4: expected `time_unit:`"),
        ("cmd:", "cmb:", "line 2: expected `cmd:`"),
        ("time=1024", "time=soon", "line 15: expected `time=N`"),
        ("mem_heap_B=400", "mem_heap_B=" + "9" * 30, "line 29: expected `mem_heap_B=BYTES`"),
        ("mem_heap_B=1000", "mem_heap_B=10", "line 20: the tree holds more"),
        ("n0: 600", "n0: lots", "line 22: expected a tree node"),
        ("  n0: 395", "  x0: 395", "line 23: expected a tree node"),
        (" n2: 995", " n3: 995", "line 21: this tree node has fewer children"),
        (" n2: 995", " n1: 995", "line 23: the parent of this tree node has no more"),
        ("n0: 395", "n0: 396", "line 23: this tree node and its siblings hold more"),
        ("  n0: 600", "   n0: 600", "line 22: a tree node is indented"),
    ],
)
def test_a_malformed_file_names_the_line(old, new, message):
    with pytest.raises(HeapsnapError, match=message):
        read(SAMPLE.replace(old, new))


def test_a_peak_that_massif_missed_is_found():
    assert read(SAMPLE.replace("mem_heap_B=400", "mem_heap_B=4000")).peak.heap_bytes == 4000
    assert read(SAMPLE.replace("mem_heap_B=400", "mem_heap_B=1020")).peak.heap_bytes == 1000


def test_valgrinds_file_gives_the_known_numbers(program):
    path = massif(program, "--threshold=0")
    sizes = {child.frame.name: child.size_bytes for child in load(path).peak.tree.children}
    assert sizes["row(int)"] == 1_200_000
    folded = heapsnap("export", "--alloc-fn=row", path).stdout
    assert re.search(r"(?m)^main \(table.cpp:13\);.*#1}::operator\(\)\(int\) const \(table.cpp:13\) 1000000$", folded)


@pytest.mark.parametrize("threshold", [0, 1])
def test_heaptracks_file_gives_the_known_numbers(program, threshold, tmp_path):
    run(require("heaptrack"), "-o", tmp_path / "trace", program)
    (trace,) = tmp_path.glob("trace.*")
    run(require("heaptrack_print"), "-f", trace, "-M", tmp_path / "out", f"--massif-threshold={threshold}")
    profile = load(tmp_path / "out")
    assert (profile.time_unit, profile.combined.command, profile.combined.notes) == ("ms", (str(program),), ())
    assert profile.end.heap_bytes == 200_050
    assert "Detailed snapshots" in heapsnap("print", "--classic", tmp_path / "out").stdout


@pytest.mark.parametrize(
    "options", ["", "--time-unit=B --threshold=0 --stacks=yes", "--pages-as-heap=yes", "--heap=no"]
)
def test_classic_is_ms_print_on_valgrinds_files(program, options):
    path = massif(program, *options.split())
    report = assert_classic(path)
    assert options or "{lambda(int)#1}::operator()" in report
    assert_classic("--threshold=20.5%", path, "--x=200", "--y=7")


def random_tree(rng, size, depth):
    cuts = sorted(rng.randint(0, size) for _ in range(rng.randint(0, 4) if depth < 5 else 0))
    lines = f"{' ' * depth}n{len(cuts)}: {size} 0x{rng.getrandbits(20):X}: f%s{depth} (é.c:1)\n"
    return lines + "".join(random_tree(rng, high - low, depth + 1) for low, high in zip([0, *cuts], cuts, strict=False))


@pytest.mark.parametrize("seed", range(25))
def test_classic_is_ms_print_on_random_files(seed, tmp_path):
    rng = random.Random(seed)
    text = "desc: a\n" * rng.randint(0, 2) + f"cmd: x  y\ntime_unit: {rng.choice(['i', 'ms', 'B'])}\n"
    top, end, first = 10 ** rng.randint(0, 12), 10 ** rng.randint(0, 12), rng.choice([0, 0, 1])
    for number, time in enumerate(sorted(rng.randint(0, end) for _ in range(rng.randint(1, 120))), first):
        size, kind = rng.randint(0, top), rng.choices(["empty", "detailed", "peak"], [20, 4, 1])[0]
        text += f"snapshot={number}\ntime={time}\nmem_heap_B={size}\nmem_heap_extra_B={size // 7}\nmem_stacks_B=0\n"
        text += f"heap_tree={kind}\n" + (random_tree(rng, size, 0) if kind != "empty" else "")
    (tmp_path / "out").write_text(text)
    columns, threshold = rng.choice([4, 5, 72, 1000]), rng.choice([0, 1, 12.5, 100])
    assert_classic(f"--x={columns}", f"--y={rng.randint(4, 50)}", f"--threshold={threshold}", tmp_path / "out")


def test_classic_sends_no_escape_sequence_to_a_terminal(tmp_path):
    (tmp_path / "out").write_text(SAMPLE.replace("grow", "\x1b[2J"))
    reader, terminal = pty.openpty()
    heapsnap("print", "--classic", "--y=4", tmp_path / "out", stdout=terminal)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = b""
        while b"1,640" not in shown:
            shown += screen.read(4096)
    assert b"\\x1b[2J" in shown and b"\x1b" not in shown


def test_export_follows_massifs_threshold_and_frequency(tmp_path):
    small = {f"main;small{index}": 9 for index in range(4)}
    peak = {"_start;main;big": 934, "main;medium": 20, "main;edge": 10, **small}
    heaps = [{"main;big": size} for size in range(8)]
    hs.save(profile_of(*heaps[:4], peak, *heaps), tmp_path / "a.hs")
    heapsnap("export", "--format=massif", "--detailed-freq=3", tmp_path / "a.hs", "-o", tmp_path / "out")
    text = (tmp_path / "out").read_text()
    assert "".join(re.findall("heap_tree=(.)", text)) == "eedepeedeeded"
    assert text.partition("=peak\n")[2].partition("#")[0].splitlines()[1:] == [
        " n1: 934 0x0: big",
        "  n0: 934 0x0: main",
        " n0: 36 in 4 places, all below massif's threshold (1.00%)",
        " n1: 20 0x0: medium",
        "  n0: 20 0x0: main",
        " n1: 10 0x0: edge",
        "  n0: 10 0x0: main",
    ]
    from_profile = heapsnap("print", "--classic", "--all", tmp_path / "a.hs").stdout
    assert "->93.40% (934B) 0x0: big" in assert_classic(tmp_path / "out") and "(934B) 0x0: big" in from_profile


def test_valgrinds_file_survives_import_and_export(program, tmp_path):
    original = massif(program, "--threshold=0")
    heapsnap("export", "--format=massif", "--threshold=0", original, "-o", tmp_path / "copy")

    def live_lines(path):
        return sorted(re.sub(r"n\d+:", "", line) for line in path.read_text().splitlines() if ": 0 0x" not in line)

    assert live_lines(tmp_path / "copy") == live_lines(original)
