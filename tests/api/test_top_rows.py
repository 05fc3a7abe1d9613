"""`top` and `compare_to` give the rows of the commands."""

import json
import sys
import threading

import pytest
import support

import heapsnap
from heapsnap import HeapsnapError

KEPT = {}
PROGRAM = """
import json, sys, threading
kept = []
def parse(count): kept.append(json.loads("[" + "1.5," * count + "0]"))
def churn():
    for _ in range(20_000): bytes(900)
thread = threading.Thread(target=parse, args=[int(sys.argv[1])], name="parser-1")
thread.start(), thread.join()
parse(20_000), churn()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "app.py").write_text(PROGRAM)
    for name, count in (("old", 50_000), ("new", 150_000)):
        support.heapsnap("run", "-q", "-o", f"{name}.hs", sys.executable, "app.py", count, cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("options", "name", "size"),
    [
        ({}, "function", "live_bytes"),
        ({"by": "temporary", "group_by": "function"}, "function", "temporary_bytes"),
        ({"by": "end", "group_by": "pool"}, "pool", "live_bytes"),
        ({"group_by": "type"}, "type", "live_bytes"),
        ({"thread": "parser-*", "hide": "parse"}, "function", "live_bytes"),
    ],
)
def test_a_profile_s_rows_are_those_of_top(folder, options, name, size):
    words = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
    expected = json.loads(support.heapsnap("top", "--json", "--limit=3", *words, "new.hs", cwd=folder).stdout)["rows"]
    rows = heapsnap.load(folder / "new.hs").top(3, **options)
    assert rows and [(row.function, row.size) for row in rows] == [(row[name], row[size]) for row in expected]


def test_two_profiles_compare_on_the_user_s_line(folder):
    change = heapsnap.load(folder / "new.hs").compare_to(heapsnap.load(folder / "old.hs"), by="end")[0]
    assert (change.function, change.lineno, change.count_diff) == ("parse", 4, 100_000)


def test_a_bad_choice_lists_the_good_ones(folder):
    profile = heapsnap.load(folder / "new.hs")
    with pytest.raises(HeapsnapError, match="by cannot be 'size'; choose from peak, end"):
        profile.top(by="size")
    with pytest.raises(HeapsnapError, match="holders=True"):
        profile.end.top(group_by="holder")


def test_a_snapshot_with_holders_names_the_keeper_and_the_type():
    with heapsnap.trace() as tracer:
        KEPT.update((number, [None] * 5000) for number in range(100))
        snapshot = tracer.snapshot(holders=True)
    KEPT.clear()
    holder, kind = snapshot.top(group_by="holder")[0], snapshot.top(group_by="type")[0]
    assert holder.name.startswith(f"{__name__}.KEPT") and holder.size // 100_000 == 40
    assert (kind.name, kind.size // 100_000) == ("list", 40)
    assert snapshot.statistics()[0].size // 100_000 == 40


def test_one_thread_can_be_traced_alone():
    kept = []
    with heapsnap.trace(current_thread_only=True) as tracer:
        thread = threading.Thread(target=lambda: kept.append(bytearray(5_000_000)))
        thread.start(), thread.join()
        kept.append(bytearray(1_000_000))
    assert tracer.peak_bytes // 1_000_000 == 1
