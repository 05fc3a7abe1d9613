"""The page, in real Chromium and Firefox."""

import json
import random
import re
from dataclasses import replace

import pytest
from profiles import ProfileBuilder, empty_profile, many_processes, many_stacks, profile_of
from support import heapsnap, require_module

from heapsnap.formats import hs
from heapsnap.model import Ending, EndingKind, Frame, Usage
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading
from heapsnap.model.measures import HELD, MEASURES
from heapsnap.reports.page import data, page
from heapsnap.text import format_bytes

# WebDriver's codes for keys.
ENTER, SHIFT, CONTROL, ESCAPE, LEFT, RIGHT, DOWN, DELETE = "\ue007\ue008\ue009\ue00c\ue012\ue014\ue015\ue017"
HEAPS = [
    {},
    {"main a.py:1;load a.py:5;grow a.py:9": (600, 3), "main a.py:2;keep a.py:7;grow a.py:9": 100, "main a.py:3": 200},
    {"main a.py:2;keep a.py:7;grow a.py:9": (300, 4)},
]


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request):
    """One for all tests, as a browser's start costs more than most of them."""
    require_module("selenium")
    from browser import Tab

    tab = Tab(request.param)
    yield tab
    tab.driver.quit()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page. It must raise no error, log nothing and ask for nothing but itself."""
    tab.trouble.clear()

    def show(profile=None, width=1200, fragment="", **options):
        if profile:
            (tmp_path / "report.html").write_bytes(page(profile, **options))
        tab.open((tmp_path / "report.html").as_uri() + fragment, width)
        return tab

    yield show
    assert tab.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)") == tab.trouble == []


def found(tab, text):
    tab.click("#search")
    tab.press("a", holding=CONTROL)
    tab.press(DELETE, text)
    return tab.text("#matches")


def rows(tab):
    return tab.evaluate("[...document.querySelectorAll('tbody tr')].map(r => [...r.cells].map(c => c.textContent))")


def boxes(tab, level):
    return tab.texts(f"#flame [aria-level='{level}']")


def column(tab, number):
    return tab.texts(f"tbody td:nth-child({number})")


def test_the_command_writes_a_page_that_opens_on_the_peak(show, tmp_path):
    hs.save(profile_of(*HEAPS, sources={("a.py", 9): "rows.append(row)"}), tmp_path / "out.hs")
    heapsnap("html", cwd=tmp_path)
    tab = show()
    assert tab.text("h1").startswith("./prog: exited 0")
    assert "Peak heap 900 B" in tab.text("#summary")
    assert boxes(tab, 2) == ["main  a.py:1  600 B", "main  a.py:3  200 B", "main  a.py:2  100 B"]
    cells = rows(tab)[0]
    assert cells == ["700 B", "77.8%", "4", "900 B", "7", "a.py:9 growrows.append(row)"]


def test_a_click_or_a_key_picks_the_snapshot(show):
    tab = show(profile_of(*HEAPS))
    tab.drag("#timeline", 0.95, 0.95)
    assert tab.text("#showing").startswith("Snapshot 2, the end (2.0 ms): 300 B")
    assert (boxes(tab, 3), column(tab, 1)) == (["keep  a.py:7  300 B"], ["300 B", "0 B"])
    tab.press(LEFT)
    assert boxes(tab, 1) == ["all  900 B"]
    tab.select("#time", "ms")
    assert "2 ms" in tab.text("#timeline")


def test_the_flame_graph_turns_zooms_and_follows_keys(show):
    tab = show(profile_of(*HEAPS))
    tab.select("#direction", "up")
    assert boxes(tab, 2) == ["grow  a.py:9  700 B", "main  a.py:3  200 B"]
    tab.click("[role=treeitem]", "grow")
    assert boxes(tab, 2) == ["grow  a.py:9  700 B"]
    tab.press(DOWN, RIGHT, ENTER)
    assert boxes(tab, 3) == ["keep  a.py:7  100 B"]
    assert tab.text("#detail").startswith("100 B, 11.1%, 1 block")
    tab.press(ESCAPE)
    assert len(boxes(tab, 2)) == 2
    tab.select("#figure", "allocated")
    assert boxes(tab, 1) == ["all  1.1 KiB"]


def test_narrow_boxes_are_joined_and_open_on_zoom(show):
    tab = show(profile_of({"big": 1000, "x": 3, "y": 2, "z": 2}))
    tab.click("#flame .pruned")
    assert (boxes(tab, 2), boxes(tab, 3)) == (["3 smaller  7 B"], ["x  3 B", "y  2 B", "z  2 B"])


def test_search_counts_each_stack_once_and_narrows_the_table(show):
    tab = show(profile_of(*HEAPS))
    tab.press("/", "LOAD")
    assert tab.text("#matches") == "600 B (66.7%) found"
    assert (tab.texts(".match"), column(tab, 1)) == (["load  a.py:5  600 B"], ["600 B"])
    assert found(tab, "a.py") == "900 B (100.0%) found"


def test_search_finds_one_line_and_names_as_the_page_shows_them(show):
    push_back = "std::vector<long, std::allocator<long> >::push_back(long const&)"
    tab = show(profile_of({"f job.py:2": 500, "f job.py:21": 40, "f myjob.py:2": 3, (Frame(push_back),): 100}))
    assert found(tab, "job.py:2").startswith("500 B")
    assert found(tab, "std::vector::push_back").startswith("100 B")
    found(tab, "")
    tab.click("td button")
    assert (tab.text("#matches"), column(tab, 1)) == ("500 B (77.8%) found", ["500 B"])


@pytest.mark.parametrize("direction", ["", "up"])
def test_a_batch_is_marked_if_a_match_is_anywhere_inside(show, direction):
    tab = show(profile_of({"big": 1000, "x;needle;z": 1, "y": 1}))
    tab.select("#direction", direction)
    found(tab, "needle")
    assert len(tab.all("#flame .pruned.match")) == 1
    found(tab, "big")
    assert len(tab.all("#flame .pruned.match")) == 0


@pytest.mark.parametrize("is_pruned", [False, True])
def test_search_totals_agree_with_the_json_export(show, tmp_path, monkeypatch, is_pruned):
    monkeypatch.setattr(data, "MAX_FRAMES", 12 if is_pruned else 1000)
    chance, words = random.Random(3), [f"{verb}_{n} a.py:{n + 20}" for verb in ("run", "load") for n in range(15)]
    heap = {";".join(chance.sample(words, 3)): 1 for _ in range(300)} | {"run_1 a.py:21;load_2 a.py:22": 400}
    hs.save(profile := profile_of(heap), tmp_path / "out.hs")
    export = json.loads(heapsnap("export", "--format=json", cwd=tmp_path).stdout)
    tab = show(profile)
    assert bool(tab.text("#pruning")) == is_pruned
    for text in "run", "load_1", "load_2", "pruned":
        ids = {number for number, each in enumerate(export["frames"]) if text in each["function"]}
        true_bytes = sum(stack["size_bytes"] for stack in export["stacks"] if ids.intersection(stack["frames"]))
        sure, _, unknown = found(tab, text).replace("Nothing", "0").partition("; ")
        low = int(sure.split()[0])
        assert low <= true_bytes <= low + (int(unknown.split()[0]) if is_pruned else 0)


def test_the_address_keeps_the_view_through_a_reload_and_back(show):
    builder = ProfileBuilder()
    builder.process({"idle": 1})
    builder.process(*HEAPS)
    tab = show(builder.profile())

    def view():
        controls = [tab.value(name) for name in ("#process", "#search", "#direction")]
        return controls, tab.text("#showing"), tab.texts("#flame [role=treeitem]")

    tab.select("#process", "101")
    tab.select("#direction", "up")
    found(tab, "keep")
    unzoomed = view()
    tab.click("[role=treeitem]", "load")
    zoomed = view()
    tab.click("#to-end")
    last = view()
    tab.reload()
    assert view() == last != zoomed != unzoomed
    for expected in zoomed, unzoomed:
        tab.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")
        assert view() == expected


def test_an_address_that_does_not_fit_gives_the_usual_view(show):
    tab = show(profile_of(*HEAPS), fragment="#process=9&at=77&from=x&figure=no&zoom=5-x.-.99&thread=t&time=toString")
    assert (boxes(tab, 1), len(boxes(tab, 2))) == (["all  900 B"], 3)


def test_each_of_many_similar_siblings_can_be_reached_and_read(show):
    tab = show(profile_of({f"f{number}": 1000 + number for number in range(804)}))
    counts = [int(label.split()[0]) for label in boxes(tab, 2)]
    assert sum(counts) == 804
    tab.all("#flame .pruned")[3].click()
    assert len(boxes(tab, 3)) == counts[3] and all(label.startswith("f") for label in boxes(tab, 3))


def test_a_long_name_can_be_read_and_copied_whole(show):
    name = f"shop::load<{', '.join(f'shop::Part{number}' for number in range(300))}>(int)"
    tab = show(profile_of({(Frame(name),): 5}))
    tab.click("#box-1")
    assert tab.box("#full-name")["width"] < 1200
    tab.click("#copy")
    tab.click("#search")
    tab.press("v", holding=CONTROL)
    assert tab.value("#search") == name


def test_dragging_over_the_timeline_shows_what_grew_and_what_shrank(show):
    tab = show(profile_of(*HEAPS))
    tab.select("#time", "ms")
    tab.drag("#timeline", 0.97, 0.5)
    assert tab.text("#showing").endswith("-600 B. Stacks grew by 200 B and shrank by 800 B.")
    assert boxes(tab, 3) == ["keep  a.py:7  200 B"]
    assert [row[:3] for row in rows(tab)] == [["-200 B", "200 B", "0 B"], ["-400 B", "700 B", "300 B"]]
    tab.press(LEFT, holding=SHIFT)
    assert tab.text("#showing").startswith("From snapshot 0 (0.0 ms) to 2, the end")
    tab.press(RIGHT, holding=SHIFT)
    tab.select("#change", "shrank")
    assert boxes(tab, 2) == ["main  a.py:1  600 B", "main  a.py:3  200 B"]


def test_a_baseline_is_matched_by_function_although_lines_and_folders_moved(show, tmp_path):
    old = {"main /old/a.py:21;load /old/a.py:25": 500, "main /old/a.py:22;keep /old/a.py:27": 100}
    new = {"main /new/a.py:31;load /new/a.py:35": 500, "main /new/a.py:32;keep /new/a.py:37": (400, 4)}
    for name, heap in ("old.hs", old), ("new.hs", new):
        hs.save(profile_of(heap), tmp_path / name)
    heapsnap("html", "new.hs", "--baseline=old.hs", cwd=tmp_path)
    tab = show()
    assert tab.text("#showing").startswith("Change in peak heap since old.hs: +300 B.")
    assert (boxes(tab, 3), rows(tab)) == (["keep  a.py  300 B"], [["+300 B", "100 B", "400 B", "+3", "a.py keep"]])
    tab.click("td button")
    assert tab.text("#matches") == "300 B (100.0%) found"
    tab.click("#to-peak")
    assert boxes(tab, 3) == ["load  a.py:35  500 B", "keep  a.py:37  400 B"]


def test_every_measure_can_be_chosen(show):
    stored = {name: measure for name, measure in MEASURES.items() if measure.key}
    amounts = {measure.key: (100 + number, 10 + number) for number, measure in enumerate(stored.values())}
    tab = show(profile_of(*HEAPS, measures={key: {"main a.py:3": pair} for key, pair in amounts.items()}))
    for name, measure in stored.items():
        tab.select("#figure", name)
        size_bytes, count = amounts[measure.key]
        text = f"{count}" if measure.is_count else f"{size_bytes} B"
        assert (boxes(tab, 2), column(tab, 1)) == ([f"main  a.py:3  {text}"], [text])


def labelled(builder, sizes):
    """A usage from the bytes of each stack and its labels."""
    return Usage.from_rows(
        (builder.stacks.labelled(builder.stack(stack), labels), size, 1) for stack, labels, size in sizes
    )


def test_holders_are_a_flame_graph_that_ends_in_the_allocating_lines(show):
    builder, load = ProfileBuilder(), "main a.py:1;load a.py:5"
    held = [(load, {"holder": "shop.cache → 3 Pricer"}, 70), (load, {"holder": "shop.log"}, 30)]
    builder.process({load: 100}, measures={HELD: labelled(builder, held)})
    tab = show(builder.profile())
    tab.select("#figure", "holder-end")
    assert boxes(tab, 2) == ["shop.cache  70 B", "shop.log  30 B"]
    assert (boxes(tab, 3)[0], boxes(tab, 4)) == ("3 Pricer  70 B", ["load  a.py:5  70 B"])
    found(tab, "shop.log")
    assert [(row[0], row[-1]) for row in rows(tab)] == [("30 B", "a.py:5 load")]


def test_a_thread_or_a_pool_can_be_picked(show):
    builder = ProfileBuilder()
    sizes = {"rpc-1": 1, "rpc-2": 20, "disk": 300}
    builder.process({}, labelled(builder, [("work a.py:5", {"thread": name}, size) for name, size in sizes.items()]))
    tab = show(builder.profile())
    for choice, text in ("rpc-*", "21 B"), ("rpc-2", "20 B"), ("", "321 B"):
        tab.select("#thread", choice)
        assert (boxes(tab, 2), tab.text("#legend b")) == ([f"work  a.py:5  {text}"], text)


def test_the_footprint_is_on_the_timeline_and_clear_of_the_peaks_label(show):
    readings = tuple(FootprintReading(ms * 1_000_000, size) for ms, size in [(0, 950), (1, 1000), (2, 990)])
    tab = show(
        replace(profile_of(*HEAPS), footprint=Footprint(readings, 1_000_000, FootprintParts(), FootprintParts()))
    )
    assert tab.texts("#legend li")[-1] == "footprint1000 B"
    label, line = (tab.box(name) for name in ("#peak-label", "#timeline .resident"))
    assert label["y"] + label["height"] < line["y"] and line["width"] > 1000


def test_sizes_read_as_they_do_in_text_reports(show):
    sizes = [1, 1023, 1024, 1280, 1792, 1023948, 1023949, 2**20 - 1, 5 * 2**28, 999 * 2**30, 1000 * 2**30, 2**50]
    tab = show(profile_of({f"f{size}": size for size in sizes}))
    assert column(tab, 1) == [format_bytes(size) for size in reversed(sizes)]


def test_at_phone_width_the_tables_names_are_on_screen(show):
    tab = show(profile_of(*HEAPS, sources={("a.py", 9): "rows.append(row) " * 9}), width=375)
    name = tab.box("tbody tr td:last-child")
    assert name["x"] + name["width"] <= 375 and tab.evaluate("document.documentElement.scrollWidth") <= 375


def test_reset_zoom_hands_the_keyboard_to_the_graph(show):
    tab = show(profile_of(*HEAPS))
    tab.click("#box-1")
    tab.all("#reset")[0].send_keys(ENTER)
    assert (len(boxes(tab, 2)), tab.evaluate("document.activeElement.id")) == (3, "flame")


def test_the_table_sorts(show):
    tab = show(profile_of(*HEAPS))
    tab.all("th button")[-1].send_keys(ENTER)
    assert column(tab, 1) == ["200 B", "700 B"]
    tab.click("th button", "Allocations")
    assert column(tab, 5) == ["7", "1"]


def test_the_process_picker(show):
    profile = many_processes(50)
    tab = show(profile, process=profile.processes[1])
    assert (tab.text("h1").startswith("cc 1.c"), column(tab, 1)[1]) == (True, "1 B")
    tab.select("#process", "150")
    assert (tab.text("h1").startswith("cc 50.c"), column(tab, 1)[1]) == (True, "50 B")
    assert "19 smaller" in tab.text("#process")


def test_the_picker_marks_killed_processes(show):
    builder = ProfileBuilder()
    builder.process({"main": 9})
    builder.process({"main": 5}, ending=Ending(EndingKind.SIGNALLED, 9))
    names = show(builder.profile()).texts("#process option")
    assert ["1 killed" in names[0], "killed" in names[1], "killed by SIGKILL" in names[2]] == [True, False, True]


def test_with_focus_every_total_says_which_it_is_and_shares_are_of_the_whole(show):
    tab = show(profile_of(*HEAPS), focus=["keep"])
    assert (boxes(tab, 1), column(tab, 2)) == (["all  100 B"], ["11.1%"])
    assert tab.text("#showing").endswith("100 B of 900 B live, in focus on keep")
    assert tab.text("#peak-label") == "peak 100 B of 900 B"


@pytest.mark.parametrize("tab", ["chromium"], indirect=True)
def test_the_theme_follows_the_system(show):
    tab = show(profile_of(*HEAPS))
    assert len(tab.all("html.dark")) == 0
    for scheme, selector in ("dark", "html.dark"), ("light", "html:not(.dark)"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        tab.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        tab.wait_for(selector)


def luminance(colour):
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def test_every_box_is_legible_in_light_and_dark(show):
    tab = show(profile_of(*HEAPS))
    found(tab, "grow")
    tab.click("[role=treeitem]", "load")
    styles = "arguments[0].map(box => getComputedStyle(box)).map(its => [its.color, its.backgroundColor, its.opacity])"
    seen = set()
    for _ in range(2):
        tab.click("#theme")
        for ink, paper, opacity in tab.evaluate(styles, tab.all("#flame [role=treeitem]")):
            darker, lighter = sorted(map(luminance, (ink, paper)))
            assert opacity == "1" and (lighter + 0.05) / (darker + 0.05) >= 4.5
            seen.add(paper)
    assert len(seen) == 6


def test_names_stay_text(show):
    name = "</title></script><img src=x onerror=alert`1`>$data"
    heap = {(Frame(name, name, 1),): 5, (Frame("\udcff\x1b"),): 4}
    tab = show(profile_of({}, heap, labels={1: name}, command=(name,), sources={(name, 1): name}))
    assert len(tab.all("img")) == 0
    assert name in tab.driver.title
    assert name in column(tab, 6)[0]
    assert column(tab, 6)[1] == "\\xff\\x1b"


def test_an_empty_profile(show):
    assert "No heap memory was recorded." in show(empty_profile()).text("#summary")


def test_a_quarter_of_a_million_stacks_fit_unpruned(show, tmp_path):
    tab = show(many_stacks(18, 10))
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert (column(tab, 3), tab.text("#pruning")) == (["262,144"], "")


def test_pruning_shows_and_keeps_the_totals(show, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "MAX_PACKED_BYTES", 7000)
    builder, chance = ProfileBuilder(), random.Random(1)
    heap = {f"main a.py:1;f{chance.random()} a.py:{n + 20};grow a.py:9": 1 for n in range(900)}
    builder.process({}, {**heap, "main a.py:2;lone a.py:4": 1, "main a.py:3": 99})
    tab = show(builder.profile())
    assert "[pruned]" in tab.text("#pruning")
    assert dict(zip(column(tab, 6), column(tab, 1), strict=True)) == {
        "a.py:9 grow": "900 B",
        "a.py:3 main": "99 B",
        "[pruned]": "1 B",
    }
    assert boxes(tab, 3) == ["[pruned]  900 B"]
