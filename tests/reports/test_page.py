"""The page, in real Chromium."""

import random

import pytest
from profiles import ProfileBuilder, empty_profile, many_processes, many_stacks, profile_of
from support import heapsnap, require, require_module

from heapsnap.formats import hs
from heapsnap.model import Frame
from heapsnap.reports.page import data, page

HEAPS = [
    {},
    {"main a.py:1;load a.py:5;grow a.py:9": (600, 3), "main a.py:2;keep a.py:7;grow a.py:9": 100, "main a.py:3": 200},
    {"main a.py:2;keep a.py:7;grow a.py:9": (300, 4)},
]


@pytest.fixture(scope="module")
def browser():
    require_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page. It must raise no error, log nothing and ask for nothing but itself."""
    context, trouble = browser.new_context(viewport={"width": 1200, "height": 900}, offline=True), []
    path = tmp_path / "report.html"

    def show(profile=None, **options):
        if profile:
            path.write_bytes(page(profile, **options))
        tab = context.new_page()
        for event in "pageerror", "console", "dialog":
            tab.on(event, lambda what: trouble.append(what))
        tab.on("request", lambda request: request.url.startswith(("file:", "blob:")) or trouble.append(request))
        tab.goto(path.as_uri())
        tab.wait_for_selector("#box-0")
        return tab

    yield show
    context.close()
    assert trouble == []


def boxes(tab, level):
    return tab.locator(f"#flame [aria-level='{level}']").all_text_contents()


def column(tab, number):
    return tab.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_the_command_writes_a_page_that_opens_on_the_peak(show, tmp_path):
    hs.save(profile_of(*HEAPS, sources={("a.py", 9): "rows.append(row)"}), tmp_path / "out.hs")
    heapsnap("html", cwd=tmp_path)
    tab = show()
    assert tab.inner_text("h1").startswith("./prog: exited 0")
    assert "Peak heap 900 B" in tab.inner_text("#summary")
    assert boxes(tab, 2) == ["main  a.py:1  600 B", "main  a.py:3  200 B", "main  a.py:2  100 B"]
    cells = tab.locator("tbody tr").first.locator("td").all_text_contents()
    assert cells == ["700 B", "77.8%", "4", "900 B", "7", "a.py:9 growrows.append(row)"]


def test_a_click_or_a_key_picks_the_snapshot(show):
    tab = show(profile_of(*HEAPS))
    tab.click("#timeline", position={"x": 1100, "y": 100})
    assert tab.inner_text("#showing").startswith("Snapshot 2, the end: 300 B")
    assert (boxes(tab, 3), column(tab, 1)) == (["keep  a.py:7  300 B"], ["300 B", "0 B"])
    tab.keyboard.press("ArrowLeft")
    assert boxes(tab, 1) == ["all  900 B"]
    tab.select_option("#time-unit", "ms")
    assert "2 ms" in tab.text_content("#timeline")


def test_the_flame_graph_turns_zooms_and_follows_keys(show):
    tab = show(profile_of(*HEAPS))
    tab.select_option("#direction", "up")
    assert boxes(tab, 2) == ["grow  a.py:9  700 B", "main  a.py:3  200 B"]
    tab.get_by_role("treeitem", name="grow").click()
    assert boxes(tab, 2) == ["grow  a.py:9  700 B"]
    for key in "ArrowDown", "ArrowRight", "Enter":
        tab.keyboard.press(key)
    assert boxes(tab, 3) == ["keep  a.py:7  100 B"]
    assert tab.inner_text("#detail").startswith("100 B, 11.1%, 1 block")
    tab.keyboard.press("Escape")
    assert len(boxes(tab, 2)) == 2
    tab.select_option("#measure", "allocated")
    assert boxes(tab, 1) == ["all  1.1 KiB"]


def test_narrow_boxes_are_joined_and_open_on_zoom(show):
    tab = show(profile_of({"big": 1000, "x": 3, "y": 2, "z": 2}))
    tab.locator("#flame .pruned").click()
    assert (boxes(tab, 2), boxes(tab, 3)) == (["3 smaller  7 B"], ["x  3 B", "y  2 B", "z  2 B"])


def test_search_counts_each_stack_once_and_narrows_the_table(show):
    tab = show(profile_of(*HEAPS))
    tab.keyboard.press("/")
    tab.keyboard.type("LOAD")
    assert tab.inner_text("#matches") == "600 B (66.7%) found"
    assert (tab.locator(".match").all_text_contents(), column(tab, 1)) == (["load  a.py:5  600 B"], ["600 B"])
    tab.fill("#search", "a.py")
    assert tab.inner_text("#matches") == "900 B (100.0%) found"


def test_the_table_sorts(show):
    tab = show(profile_of(*HEAPS))
    tab.get_by_role("button", name="Line", exact=True).press("Enter")
    assert column(tab, 1) == ["200 B", "700 B"]
    tab.get_by_role("button", name="Allocations").click()
    assert column(tab, 5) == ["7", "1"]


def test_the_process_picker(show):
    profile = many_processes(50)
    tab = show(profile, process=profile.processes[1])
    assert (tab.inner_text("h1").startswith("cc 1.c"), column(tab, 1)[1]) == (True, "1 B")
    tab.select_option("#process", index=1)
    assert (tab.inner_text("h1").startswith("cc 50.c"), column(tab, 1)[1]) == (True, "50 B")
    assert "19 smaller" in tab.text_content("#process")


def test_focus_leaves_other_stacks_out(show):
    assert boxes(show(profile_of(*HEAPS), focus=["keep"]), 1) == ["all  100 B"]


def test_light_and_dark(show):
    tab = show(profile_of(*HEAPS))
    background = "getComputedStyle(document.body).backgroundColor"
    assert tab.evaluate(background) == "rgb(255, 255, 255)"
    tab.emulate_media(color_scheme="dark")
    tab.wait_for_selector("html.dark")
    assert tab.evaluate(background) == "rgb(20, 23, 28)"
    tab.click("#theme")
    assert tab.evaluate(background) == "rgb(255, 255, 255)"


def test_names_stay_text(show):
    name = "</title></script><img src=x onerror=alert`1`>$data"
    heap = {(Frame(name, name, 1),): 5, (Frame("\udcff\x1b"),): 4}
    tab = show(profile_of({}, heap, labels={1: name}, command=(name,), sources={(name, 1): name}))
    assert tab.locator("img").count() == 0
    assert name in tab.title()
    assert name in column(tab, 6)[0]
    assert column(tab, 6)[1] == "\\xff\\x1b"


def test_an_empty_profile(show):
    assert "No heap memory was recorded." in show(empty_profile()).inner_text("#summary")


def test_a_quarter_of_a_million_stacks_fit_unpruned(show, tmp_path):
    tab = show(many_stacks(18, 10))
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert (column(tab, 3), tab.inner_text("#pruning")) == (["262,144"], "")


def test_pruning_shows_and_keeps_the_totals(show, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "MAX_PACKED_BYTES", 6000)
    builder, chance = ProfileBuilder(), random.Random(1)
    heap = {f"main a.py:1;f{chance.random()} a.py:{n + 20};grow a.py:9": 1 for n in range(900)}
    builder.process({}, {**heap, "main a.py:2;lone a.py:4": 1, "main a.py:3": 99})
    tab = show(builder.profile())
    assert "[pruned]" in tab.inner_text("#pruning")
    assert dict(zip(column(tab, 6), column(tab, 1), strict=True)) == {
        "a.py:9 grow": "900 B",
        "a.py:3 main": "99 B",
        "[pruned]": "1 B",
    }
    assert boxes(tab, 3) == ["[pruned]  900 B"]
