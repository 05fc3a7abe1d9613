"""The commands top, diff and check, on profiles whose numbers are known."""

import csv
import io
import json

import pytest
from profiles import empty_profile, profile_of
from support import heapsnap

from heapsnap.analysis.diff import choose_sides, compare
from heapsnap.formats import hs
from heapsnap.model import Ending, EndingKind, Frame

MIB = 1 << 20


@pytest.fixture
def save(tmp_path):
    def save(profile, name="out.hs"):
        hs.save(profile, tmp_path / name)
        return tmp_path / name

    return save


def changes(old, new, match_by="function"):
    comparison = compare(*choose_sides(old, new, None), match_by)
    return [(str(change.site), change.change_bytes) for change in comparison.changes]


@pytest.mark.parametrize(
    ("by", "first", "figure", "value"),
    [
        ("peak", "spike", "live_bytes", 90 * MIB),
        ("end", "buffer", "live_bytes", 50 * MIB),
        ("growth", "leak", "growth_bytes", 49_000),
        ("allocations", "tiny", "allocations", 10**6),
        ("allocated", "large", "allocated_bytes", 10**10),
    ],
)
def test_each_measure_has_its_own_winner(save, by, first, figure, value):
    heaps = [{"buffer": 50 * MIB, "leak": 1000 * step, "spike": 90 * MIB * (step == 9)} for step in range(50)]
    file = save(profile_of(*heaps, allocated={"tiny": (10**7, 10**6), "large": (10**10, 10)}))
    row = json.loads(heapsnap("top", file, "--by", by, "--json").stdout)["rows"][0]
    assert (row["function"], row[figure]) == (first, value)
    assert heapsnap("top", file, "--by", by).stdout.splitlines()[4].endswith(first)


def test_top_says_what_its_limit_left_out(save):
    file = save(profile_of({f"f a.c:{line}": line for line in range(1, 31)}))
    assert "and 10 more lines, 55 B" in heapsnap("top", file).stdout
    assert "more lines" not in heapsnap("top", file, "--limit=0").stdout


def test_hostile_names_stay_text(save):
    names = ["=cmd|' /C calc'!A0", "\x1b[2J\n@x", '"a,b"\udcff']
    file = save(profile_of({(Frame(name, "-a.c", 1 + line),): 9 - line for line, name in enumerate(names)}))
    empty = save(empty_profile(), "empty.hs")
    for command, status in ((["top", file], 0), (["diff", empty, file], 0), (["check", file, "--max-peak=1"], 1)):
        assert heapsnap(*command, status=status).stdout.replace("\n", "").isprintable()
        rows = [*csv.DictReader(io.StringIO(heapsnap(*command, "--csv", status=status).stdout))]
        assert [row["function"] for row in rows] == ["'" + names[0], r"\x1b[2J\n@x", r'"a,b"\xff']
        assert rows[0]["file"] == "'-a.c"
    rows = json.loads(heapsnap("top", file, "-g", "stack", "--json").stdout)["rows"]
    assert [row["function"] for row in rows] == [*names[:2], r'"a,b"\xff']


def test_an_empty_profile_gives_sensible_reports(save):
    file = save(empty_profile())
    for by in ("peak", "growth", "allocations"):
        assert "Nothing to show." in heapsnap("top", file, "--by", by).stdout
    assert "No function changed." in heapsnap("diff", file, file).stdout
    assert "OK" in heapsnap("check", file, "--baseline", file, "--max-increase=0%").stdout


def test_a_rebuild_elsewhere_with_shifted_lines_is_no_change():
    def build(folder, shift, clone):
        stripped = (Frame("", module=f"{folder}/libz.so.{shift}", address=shift),)
        sites = {f"load{clone} {folder}/a/io.c:{5 + shift}": 1, f"load {folder}/b/io.c:{9 + shift}": 2}
        return profile_of(sites | {stripped: 4})

    assert changes(build("/ci/1", 0, ""), build("/tmp/build/2", 7, ".constprop.0")) == []


def test_namesakes_in_two_folders_are_kept_apart():
    old, new = profile_of({"f a/io.c:1": 5, "f b/io.c:1": 1}), profile_of({"f a/io.c:1": 1, "f b/io.c:1": 5})
    assert changes(old, new) == [("f (b/io.c:1)", 4), ("f (a/io.c:1)", -4)]


def test_a_changed_function_shows_the_line_that_changed():
    old = profile_of({"f a.py:1": 900, "f a.py:2": 10}, sources={("a.py", 1): "big()", ("a.py", 2): "small()"})
    new = profile_of({"f a.py:2": 900, "f a.py:3": 30}, sources={("a.py", 2): "big()", ("a.py", 3): "small()"})
    assert changes(old, new) == changes(old, new, "line") == [("f (a.py:3)", 20)]
    assert changes(old, new, "file") == [("a.py", 20)]


def test_two_looks_at_a_running_job_are_compared_at_their_ends():
    heaps, running = [{"start": 99}, {"leak": 1}, {"leak": 3}], Ending(EndingKind.RUNNING)
    assert changes(profile_of(*heaps[:2], ending=running), profile_of(*heaps, ending=running)) == [("leak", 2)]


def test_two_snapshots_of_one_file(save):
    file = save(profile_of({"a": 5}, {"a": 5, "b": 70}, {"a": 1, "b": 9}, labels={0: "warm"}))
    report = json.loads(heapsnap("diff", file, "--from=warm", "--json").stdout)
    assert [(row["function"], row["change_bytes"]) for row in report["rows"]] == [("b", 9), ("a", -4)]
    assert "Change: +70 B" in heapsnap("diff", file, "--from=0", "--to=peak").stdout
    assert "--from" in heapsnap("diff", file, status=2).stderr


@pytest.mark.parametrize(
    ("limit", "status"),
    [("--max-peak=1050", 0), ("--max-peak=1049", 1), ("5%", 0), ("4.9%", 1), ("50B", 0), ("49B", 1)],
)
def test_check_holds_to_the_byte_and_names_the_lines(save, limit, status):
    old = save(profile_of({"same a.c:1": 900, "grew a.c:2": 100}), "old.hs")
    new = save(profile_of({"same a.c:3": 900, "grew a.c:4": 150}, {}))
    is_absolute = limit.startswith("--")
    limits = [limit] if is_absolute else ["--baseline", old, "--max-increase", limit]
    text = heapsnap("check", new, *limits, status=status).stdout
    assert ("a.c:4 in grew" in text, "same" in text) == (status == 1, status == 1 and is_absolute)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to check"),
        (["--max-peak=lots"], "not a size"),
        (["--max-increase=5%"], "go together"),
        (["--baseline=gone.hs", "--max-increase=5%"], "does not exist"),
        (["--baseline=out.hs", "--max-increase=5"], "not an increase"),
        (["--max-peak=1G", "--json", "--csv"], "either"),
    ],
)
def test_bad_input_to_check_is_status_2(save, arguments, cause):
    result = heapsnap("check", *arguments, status=2, cwd=save(empty_profile()).parent)
    assert cause in result.stderr and result.stderr.count("\n") == 1
