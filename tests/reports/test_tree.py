"""The tree of `heapsnap print` starts at the blamed frame, folds library calls and follows its options."""

import re

import pytest
from profiles import profile_of
from support import heapsnap

from heapsnap.formats import hs

SITE = "/venv/site-packages"
START = f"boot {SITE}/runner/a.py:1;main app.py:21"
SORT = f"sort {SITE}/lib/sort.py:5;merge {SITE}/lib/sort.py:9"
HEAP = {
    f"{START};load app.py:12;read {SITE}/lib/io.py:3;fill {SITE}/lib/io.py:8": 6000,
    f"{START};{SORT};key app.py:17": 3000,
    f"{START};load app.py:12": 990,
    f"{START};tiny app.py:30": 10,
}


@pytest.fixture
def tree(tmp_path):
    def print_tree(*options, heap=HEAP):
        hs.save(profile_of({}, heap, extra_per_block=2500), tmp_path / "out.hs")
        lines = heapsnap("print", *options, cwd=tmp_path).stdout.splitlines()
        return [re.sub(r" \([\d,]+B\)", "", line) for line in lines if re.match(r"[| ]*->\d|Cut after", line)]

    return print_tree


def test_branches_start_at_the_blamed_line_with_the_summarys_shares(tree):
    assert tree() == [
        "->69.90% load (app.py:12)",
        "| ->69.90% main (app.py:21)",
        "->30.00% key (app.py:17)",
        "  ->30.00% [inside sort (lib/sort.py)]",
        "    ->30.00% main (app.py:21)",
    ]


def test_top_down_starts_at_main(tree):
    assert tree("--top-down") == [
        "->100.00% main (app.py:21)",
        "  ->69.90% load (app.py:12)",
        "  ->30.00% [inside sort (lib/sort.py)]",
        "    ->30.00% key (app.py:17)",
    ]
    assert tree("--top-down", "--full", "--levels=2") == [
        "->50.00% boot (runner/a.py:1)",
        "  ->50.00% main (app.py:21)",
    ]


def test_focus_and_hide_shape_the_tree(tree):
    assert tree("--focus=lib/io.py", "--hide=load", "--hide=fill") == [
        "->60.00% read (lib/io.py:3)",
        "  ->60.00% main (app.py:21)",
    ]
    assert tree("--full", "--focus=key", "--hide=lib/") == [
        "->15.00% key (app.py:17)",
        "  ->15.00% main (app.py:21)",
        "    ->15.00% boot (runner/a.py:1)",
    ]
    assert tree("--full", "--hide=lib/", "--levels=1")[0] == "->34.95% load (app.py:12)"


def test_a_large_tree_gets_the_levels_that_fit_unless_more_are_asked_for(tree):
    heap = {";".join(f"f{depth} a.c:{100 * branch + depth}" for depth in range(30)): 100 for branch in range(1, 11)}
    *rows, last = tree(heap=heap)
    assert len(rows) == 40 and last == "Cut after 4 levels; --levels=N shows more."
    assert len(tree("--levels=7", heap=heap)) == 70 and len(tree("--full", "--threshold=0", heap=heap)) == 300


def test_the_tree_comes_before_a_short_table(tmp_path):
    hs.save(
        profile_of(*({"f a.c:1": 1000 * min(step, 99 - step)} for step in range(100)), labels={3: "warm"}),
        tmp_path / "out.hs",
    )
    report = heapsnap("print", cwd=tmp_path).stdout
    table = report.partition("Tree at the peak (snapshot 49, 49 ms)")[2].partition("useful-heap(B)")[2]
    assert re.findall(r"(?m)^ *(\d+)  ", table) == ["0", "3", "17", "34", "49", "51", "68", "85", "99"]
