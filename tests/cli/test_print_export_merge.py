"""`heapsnap print`, `export --format=folded` and `merge`, on profiles with known numbers."""

import os
import re

import pytest
from profiles import MS, ProfileBuilder, empty_profile, everything, heap_of, many_stacks, profile_of
from support import heapsnap

from heapsnap.formats import hs, load
from heapsnap.model import Frame

READERS = [["print"], ["print", "--all"], ["print", "--classic"], ["export"], ["export", "--format=massif"]]
PEAK = {
    "_start;main a.c:1;load a.c:5;grow a.c:9": 6000,
    "_start;main a.c:2;grow a.c:9": 3000,
    "_start;main a.c:3;name a.c:7": 950,
    "_start;main a.c:4": 30,
    "_start;main a.c:6": 20,
}


@pytest.fixture(autouse=True)
def default_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hs.save(profile_of({}, PEAK, {"_start;main a.c:3;name a.c:7": 950}, labels={2: "tidied"}), "out.hs")


@pytest.fixture
def two_processes():
    builder = ProfileBuilder()
    builder.process({}, {"main;shell": 100}, {"main;shell": 100}, at_ms=[0, 1, 9], command=("sh",))
    builder.process({}, {"main;work": 5000}, {"main;work": 70}, at_ms=[2, 3, 4], command=("worker",))
    hs.save(builder.profile(), "out.hs")


def roots(report):
    return re.findall(r"(?m)^\S+ \((\S+)B\) by the frame that takes the blame", report)


def test_a_full_print_opens_with_the_summary_and_ends_with_the_peaks_tree():
    report = heapsnap("print", "--full").stdout
    places = [report.index(part) for part in ("At the peak", "Command:", "9.766^", "useful-heap(B)", "tidied")]
    assert places == sorted(places)
    assert [line.rstrip() for line in report.rpartition("etc.\n")[2].splitlines()] == [
        "->90.00% (9,000B) grow (a.c:9)",
        "| ->60.00% (6,000B) load (a.c:5)",
        "| | ->60.00% (6,000B) main (a.c:1)",
        "| |",
        "| ->30.00% (3,000B) main (a.c:2)",
        "|",
        "->09.50% (950B) name (a.c:7)",
        "| ->09.50% (950B) main (a.c:3)",
        "|",
        "->00.50% (50B) in 2 places, all below the threshold (1%)",
        "",
    ]


def test_print_shows_other_trees():
    assert roots(heapsnap("print", "--snapshot", "2", "--snapshot=peak").stdout) == ["950", "10,000"]
    assert roots(heapsnap("print", "--all").stdout) == ["0", "10,000", "950"]
    assert "from 0 to 2" in heapsnap("print", "--snapshot=3", status=2).stderr


def test_print_takes_a_threshold_a_size_and_allocator_functions():
    report = heapsnap("print", "--full", "--threshold=0.3%", "--x=10", "--y=4", "--alloc-fn=grow").stdout
    assert "(30B) main (a.c:4)" in report and "(20B) in 1 place" in report
    assert "\n->60.00% (6,000B) load" in report and " grow" not in report
    assert re.search(r"\^.{10}\n( +\|.{10}\n){3} +0 \+-{9}>KB\n", report)
    assert "percentage" in heapsnap("print", "--threshold=nan", status=2).stderr


def test_print_lists_processes_and_shows_the_largest(two_processes):
    report = heapsnap("print").stdout
    assert "pid 100" in report and re.search("Command: +worker", report) and roots(report) == ["5,000"]
    assert roots(heapsnap("print", "--process=100").stdout) == ["100"]
    assert roots(heapsnap("print", "--process=all").stdout) == ["5,100"]
    assert roots(heapsnap("print", "--process=all", "--snapshot=end").stdout) == ["170"]


def test_folded_has_every_stack():
    assert heapsnap("export", "--format=folded", "--at=end").stdout == "_start;main (a.c:3);name (a.c:7) 950\n"
    assert heapsnap("export", "--at=tidied").stdout == heapsnap("export", "--at=2").stdout
    heapsnap("export", "-o", "peak.txt")
    with open("peak.txt") as file:
        assert [int(line.split()[-1]) for line in file] == list(PEAK.values())


def test_folded_sums_processes(two_processes):
    assert heapsnap("export").stdout == "main;shell 100\nmain;work 5000\n"
    assert heapsnap("export", "--at=end").stdout == "main;shell 100\nmain;work 70\n"
    assert heapsnap("export", "--process=sh").stdout == "main;shell 100\n"


def test_folded_escapes_names_and_joins_stacks_that_read_the_same():
    first = Frame("a;b\n\udcff", "é.c", 1, address=1)
    hs.save(profile_of({(first,): 1, (first._replace(address=2),): 2, (): 4, "empty": 0}), "out.hs")
    assert heapsnap("export").stdout == "[unknown] 4\na\\x3bb\\n\\xff (é.c:1) 3\n"


@pytest.mark.parametrize("command", READERS, ids=" ".join)
def test_odd_profiles_and_outputs_do_no_harm(command):
    hs.save(empty_profile(), "empty.hs")
    assert not heapsnap(*command, "empty.hs").stderr
    hs.save(everything(), "odd.hs")
    assert heapsnap(*command, "odd.hs").stdout.replace("\n", "").isprintable()
    hs.save(many_stacks(10), "out.hs")
    reader, writer = os.pipe()
    os.close(reader)
    assert not heapsnap(*command, stdout=writer).stderr
    os.close(writer)
    with open("/dev/full", "w") as full:
        assert heapsnap(*command, stdout=full, status=2).stderr.endswith("no space left on device.\n")


def save_rank(rank, **fields):
    builder = ProfileBuilder()
    heap = {f"main;only{rank}": 1, "main;grid": 1000} | ({"main;halo a.c:8": 9000} if rank == 2 else {})
    builder.process({}, heap, heap, at_ms=[0, 10, 20], rank=rank, host=f"node{rank}")
    builder.process({"main;helper": 5}, at_ms=[1], rank=rank, host=f"node{rank}")
    hs.save(builder.profile(started_unix_ns=10**18 + rank * MS, **fields), f"{rank}.hs")
    return f"{rank}.hs"


def test_merge_keeps_ranks_hosts_and_parents_on_one_timeline():
    heapsnap("merge", *map(save_rank, [3, 0, 2, 1]), "./0.hs", "-o", "all.hs")
    merged = load("all.hs")
    assert [(p.rank, p.host, p.start_ns) for p in merged.processes[::2]] == [(n, f"node{n}", n * MS) for n in range(4)]
    assert [process.parent for process in merged.processes] == [None, 0, None, 2, None, 4, None, 6]
    assert heap_of(merged.peak) == {"main;grid": 4000, "main;halo": 9000} | {f"main;only{n}": 1 for n in range(4)}
    assert "The outlier is rank 2 on node2" in heapsnap("print", "all.hs").stdout


def test_merge_refuses_what_would_be_wrong_or_lost():
    heapsnap("merge", save_rank(0), save_rank(1), "-o", "all.hs")
    for arguments, cause in [
        (["0.hs", "1.hs", "-o", "1.hs"], "is also an input"),
        (["0.hs", "all.hs", "-o", "new.hs"], "both hold process 100"),
        (["0.hs", save_rank(2, time_unit="ms"), "-o", "new.hs"], "different units"),
        (["0.hs", save_rank(3, pages_as_heap=True), "-o", "new.hs"], "--pages-as-heap"),
    ]:
        assert cause in heapsnap("merge", *arguments, status=2).stderr
    assert not os.path.exists("new.hs")


def test_readers_point_to_a_run_that_was_never_saved(tmp_path):
    options = {"cwd": tmp_path, "env": {"HEAPSNAP_STATE_DIR": tmp_path}}
    (tmp_path / "out.hs").unlink()
    heapsnap("run", "sh", "-c", "kill -KILL $PPID", status=-9, **options)
    assert "`heapsnap recover`" in heapsnap("print", status=2, **options).stderr
    hs.save(empty_profile(), tmp_path / "older.hs")
    assert "`heapsnap recover`" in heapsnap("top", "older.hs", **options).stderr
    heapsnap("recover", **options)
    assert heapsnap("print", **options).stderr == ""
