"""Every measure and label reaches top, diff, check and the exports, and no budget passes on what was not recorded."""

import json
from dataclasses import replace

import pytest
from profiles import ProfileBuilder, profile_of
from support import heapsnap

from heapsnap.formats import hs, load
from heapsnap.model import Caveat, CaveatKind, Ending, EndingKind, StackTableBuilder, Usage
from heapsnap.model.footprint import Footprint, FootprintParts
from heapsnap.model.measures import MEASURES

MIB = 1 << 20


@pytest.fixture
def save(tmp_path):
    def save(profile, name="out.hs"):
        hs.save(profile, tmp_path / name)
        return tmp_path / name

    return save


def rows(*arguments):
    return json.loads(heapsnap(*arguments, "--json").stdout)["rows"]


def status(*arguments):
    return heapsnap("check", *arguments, status=None).returncode


def labelled(scale=1):
    """Two pools share a function; a cache and a queue hold the blocks."""
    builder = ProfileBuilder()
    builder.stacks = StackTableBuilder({"thread": "main"})

    def usage(*parts):
        stack = builder.stack("work w.c:5;alloc w.c:1")
        return Usage.from_rows((builder.stacks.labelled(stack, labels), size, 1) for labels, size in parts)

    live = usage(({}, 100), ({"thread": "io-1"}, 2000), ({"thread": "io-2"}, 3000), ({"thread": "gc"}, 400))
    cache = {"holder": f"app.cache → {3 * scale} Row", "type": "bytes"}
    held = usage((cache, 5000 * scale), ({"holder": "app.queue", "type": "list"}, 500))
    builder.process({}, live, measures={"held": held})
    return builder.profile()


@pytest.mark.parametrize("name", [name for name, measure in MEASURES.items() if measure.key])
def test_a_declared_measure_reaches_every_command(name, save):
    measure = MEASURES[name]
    old, new = (
        save(profile_of({"f a.c:1": 1}, measures={measure.key: {"g a.c:2": (size, size // 10)}}), f"{size}.hs")
        for size in (1000, 3000)
    )
    (row,) = rows("top", f"--by={name}", new)
    assert (row["function"], row[measure.bytes_field], row[measure.count_field]) == ("g", 3000, 300)
    assert [(row["function"], row["change_bytes"]) for row in rows("diff", f"--by={name}", old, new)] == [("g", 2000)]
    assert heapsnap("export", f"--by={name}", new).stdout == "g (a.c:2) 3000\n"
    if measure.has_budget:
        value = 300 if measure.is_count else 3000
        assert [status(new, f"--max-{name}={limit}") for limit in (value, value - 1)] == [0, 1]
        assert [status(new, f"--baseline={old}", f"--max-{name}=+{rise}") for rise in ("200%", "199%")] == [0, 1]


def test_a_measure_that_was_not_taken_is_never_zero(save):
    file = save(profile_of({"f a.c:1": 1}))
    assert "--holders=always" in heapsnap("check", file, "--max-lost=1G", status=2).stderr
    assert "no footprint" in heapsnap("check", file, "--max-footprint=1G", status=2).stderr
    assert "--holders=always" in heapsnap("top", file, "--group-by=holder", status=2).stderr


def test_threads_and_pools_split_and_narrow_a_figure(save):
    file = save(labelled())
    by_thread = [(row["thread"], row["live_bytes"]) for row in rows("top", "-g", "thread", file)]
    assert by_thread == [("io-2", 3000), ("io-1", 2000), ("gc", 400), ("main", 100)]
    assert next((row["pool"], row["live_bytes"]) for row in rows("top", "-g", "pool", file)) == ("io-*", 5000)
    assert [row["live_bytes"] for row in rows("top", "--thread=io-*", "--thread=main", file)] == [5100]
    assert [row["live_bytes"] for row in rows("top", "-g", "stack", file)] == [5500]
    assert "main, io-*, gc" in heapsnap("top", "--thread=db", file, status=2).stderr
    assert [status(file, "--thread=gc", limit) for limit in ("--max-end=400", "--max-end=399")] == [0, 1]


def test_labels_outlast_merging_and_alloc_fn(save, tmp_path):
    heapsnap("merge", save(labelled(), "a.hs"), save(labelled(), "b.hs"), "-o", tmp_path / "all.hs")
    row = rows("top", "--by=end", "-g", "pool", "--alloc-fn=alloc", tmp_path / "all.hs")[0]
    assert (row["pool"], row["live_bytes"], row["lines"]) == ("io-*", 10000, ["work (w.c:5)"])


def test_holders_are_ranked_compared_and_exported(save):
    old, new = save(labelled(), "old.hs"), save(labelled(2), "new.hs")
    assert [(row["type"], row["live_bytes"]) for row in rows("top", "-g", "type", old)] == [
        ("bytes", 5000),
        ("list", 500),
    ]
    assert "from w.c:1 in alloc" in heapsnap("top", "-g", "holder", old).stdout
    changes = [(row["holder"], row["change_bytes"]) for row in rows("diff", "-g", "holder", old, new)]
    assert changes == [("app.cache → 6 Row", 5000)]
    assert "app.cache;3 Row;work (w.c:5);alloc (w.c:1) 5000\n" in heapsnap("export", "-g", "holder", old).stdout
    assert json.loads(heapsnap("export", "-f", "json", old).stdout)["holders"][0]["size_bytes"] == 5000


def test_the_headline_of_a_diff_has_the_figures_that_moved(save):
    old = save(profile_of({"f a.c:1": MIB}, allocated={"g a.c:2": (726 * MIB, 1_000_000)}), "old.hs")
    new = save(profile_of({"f a.c:1": MIB}, allocated={"g a.c:2": (49 * MIB, 480_000)}), "new.hs")
    report = heapsnap("diff", old, new).stdout
    assert "allocations: 1.0 M → 480 k (-52.0%)" in report and "726.0 MiB → 49.0 MiB" in report
    assert "heap at the end" not in report


@pytest.mark.parametrize("kind", CaveatKind, ids=lambda kind: kind.name)
def test_a_caveat_comes_back_with_its_sentence(kind, save):
    caveat = Caveat(kind, "app", 5, "a cause")
    assert load(save(profile_of({}, caveats=(caveat,)))).processes[0].caveats == (caveat,) and str(caveat)


def test_an_incomplete_profile_passes_no_budget_but_can_fail_one(save):
    file = save(profile_of({"f a.c:1": MIB}, caveats=(Caveat(CaveatKind.STOPPED_EARLY, "app", 10**9, "no room"),)))
    report = heapsnap("check", file, "--max-peak=100M", status=2).stdout
    assert "UNKNOWN" in report and "app is incomplete from 1.0 s on: no room" in report
    assert status(file, "--max-peak=100M", "--max-end=1K") == 1
    assert status(save(profile_of({"f a.c:1": MIB}, notes=("No names.",))), "--max-peak=100M") == 0


def test_the_peak_counts_memory_outside_the_heap(save):
    file = save(
        profile_of({"f a.c:1": MIB}, peak_unseen_bytes=200 * MIB, measures={"unseen": {"map a.c:9": 200 * MIB}})
    )
    assert "a.c:9" in heapsnap("check", file, "--max-peak=100M", status=1).stdout
    assert status(file, "--max-allocations=1M") == 2


def test_the_end_is_limited_in_each_process_and_a_sum_says_so(save):
    builder = ProfileBuilder()
    builder.process({}, {"shell s.c:1": 90 * MIB}, ending=Ending(EndingKind.EXEC))
    for worker in range(4):
        builder.process({}, {"work w.c:1": 10 * MIB}, at_ms=[2 + worker, 2.5 + worker])
    file = save(builder.profile())
    assert [status(file, f"--max-end={limit}") for limit in ("10M", "9M")] == [0, 1]
    assert "summed over the ends of 5 finished processes" in heapsnap("top", "--by=end", file).stdout


def test_a_process_that_was_not_scanned_may_have_lost_all_it_had(save):
    builder = ProfileBuilder()
    builder.process({}, {"f a.c:1": 5000}, measures={"lost": {"f a.c:1": 100}})
    builder.process({}, {"g b.c:1": 900})
    file = save(builder.profile())
    assert [status(file, f"--max-lost={limit}") for limit in (1000, 999, 99)] == [0, 2, 1]


def test_suppressions_are_read_as_people_save_them(save, tmp_path):
    lost = {
        "main a.c:1;init_ssl a.c:2;grow v.c:3": 1000,
        "main a.c:1;parse[x] p.c:7": 200,
        "main a.c:1;other o.c:1": 30,
    }
    file, rules = save(profile_of({"f a.c:1": 1}, measures={"lost": lost})), tmp_path / "lsan.supp"
    rules.write_bytes(b"\xef\xbb\xbf# known\r\n\r\n leak:init_* \r\nLeak:^parse[x]$\r\nleak:^ther")
    assert [status(file, f"--max-lost={limit}", f"--suppressions={rules}") for limit in (30, 29)] == [0, 1]
    rules.write_text("leak:a\n{\n")
    assert "Line 2" in heapsnap("check", file, "--max-lost=0", f"--suppressions={rules}", status=2).stderr


def test_the_footprint_has_a_budget(save):
    parts = FootprintParts(heap_bytes=3 * MIB, shared_bytes=MIB, profiler_bytes=50 * MIB)
    file = save(replace(profile_of({"f a.c:1": 1}), footprint=Footprint((), 0, parts, parts)))
    assert [status(file, f"--max-footprint={limit}") for limit in ("4M", "3.9M")] == [0, 1]


def massif_file(path, *snapshots):
    """Each snapshot is a time, a size, and whether it has a tree."""
    text = "desc: (none)\ncmd: ./prog\ntime_unit: i\n"
    for number, (time, size, has_tree) in enumerate(snapshots):
        text += f"#-----------\nsnapshot={number}\n#-----------\ntime={time}\nmem_heap_B={size}\n"
        tree = f"detailed\nn1: {size} (heap allocation functions)\n n0: {size} 0x1: f (a.c:1)" if has_tree else "empty"
        text += f"mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={tree}\n"
    path.write_text(text)
    return path


def test_massifs_nearest_tree_stands_in_and_is_named(tmp_path):
    file = massif_file(tmp_path / "massif.out", (0, 0, True), (50, 700, True), (40, 900, False))
    for arguments in ("top",), ("top", "--by=end"), ("diff", file), ("export",), ("export", "--at=2"):
        result = heapsnap(*arguments, file)
        assert "700" in result.stdout and "snapshot 1 (700 B) stands in" in result.stdout + result.stderr, arguments


def test_a_massif_file_with_no_tree_says_so_and_still_has_a_peak(tmp_path):
    file = massif_file(tmp_path / "massif.out", (0, 0, False), (40, 900, False))
    for arguments in ("top",), ("diff", file), ("export",):
        assert "no tree in this file" in heapsnap(*arguments, file, status=2).stderr
    assert [status(file, f"--max-peak={limit}") for limit in (900, 899)] == [0, 1]
