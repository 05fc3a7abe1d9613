"""The chart's bands have the profile's numbers, and its text stays text."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
from profiles import MS, empty_profile, many_processes, profile_of
from support import heapsnap

from heapsnap.analysis.blame import Blame
from heapsnap.errors import HeapsnapError
from heapsnap.formats import hs
from heapsnap.model import Frame
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading
from heapsnap.reports.bands import heap_bands
from heapsnap.reports.chart import chart

HEAPS = [{}, {"load a.py:1": 600, "keep a.py:2": 100}, {"keep a.py:2": 400}]


def bands_of(profile, **options):
    bands = heap_bands(profile, profile.combined, Blame(profile.stacks, **options))
    return {band.label: band.sizes_bytes for band in bands}


def texts_in(profile, **options):
    svg = ElementTree.fromstring(chart(profile, **options))
    return [text.text.strip() for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_bands_are_the_top_lines():
    assert bands_of(profile_of(*HEAPS)) == {"a.py:1 in load": [0, 600, 0], "a.py:2 in keep": [0, 100, 400]}
    assert bands_of(profile_of(*HEAPS), focus=["keep"]) == {"a.py:2 in keep": [0, 100, 400]}


def test_bands_add_up_to_the_heap():
    bands = bands_of(profile_of({}, {f"f{line} a.py:{line}": 100 * line for line in range(1, 11)}))
    assert len(bands) == 8
    assert bands["everything else"] == [0, 600]


def test_a_snapshot_without_a_tree_is_split_as_the_nearest():
    profile = profile_of(*HEAPS)
    first, peak, end = profile.snapshots
    plain = replace(peak, time=peak.time - 1, heap_bytes=70, changes=None, base=None)
    profile = replace(profile, processes=(replace(profile.combined, snapshots=(first, plain, peak, end)),))
    assert bands_of(profile) == {"a.py:1 in load": [0, 60, 600, 0], "a.py:2 in keep": [0, 10, 100, 400]}
    assert any("no tree" in text for text in texts_in(profile))


@pytest.mark.parametrize("rss_bytes", [900, 1 << 30])
def test_the_peak_rss_and_named_snapshots_are_marked(rss_bytes):
    texts = texts_in(profile_of(*HEAPS, labels={2: "released"}, rss_bytes=rss_bytes))
    assert {"peak 700 B", "RSS", "released", "a.py:1 in load  (600 B)", "bytes allocated and freed"} <= set(texts)


def test_the_time_axis():
    assert {"wall time", "4 s"} <= set(texts_in(profile_of(*HEAPS, at_ms=[0, 10, 4000]), time_unit="ms"))
    assert "wall time" in texts_in(many_processes(5))
    with pytest.raises(HeapsnapError, match="no time in i"):
        chart(profile_of(*HEAPS), time_unit="i")


@pytest.mark.filterwarnings("error")
def test_names_stay_text():
    name = "_$\\frac$</text>\x1b名\udcff"
    shown = "_$\\frac$</text>\\x1b名\\xff"
    texts = texts_in(profile_of({}, {(Frame(name),): 5}, labels={1: name}, command=(name,)))
    assert sum(shown in text for text in texts) == 3


def test_an_empty_profile_says_so():
    assert "No heap memory was recorded." in texts_in(empty_profile())


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_name_picks_the_format(tmp_path, name, start):
    hs.save(profile_of(*HEAPS), tmp_path / "out.hs")
    heapsnap("plot", "-o", name, cwd=tmp_path)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_an_unknown_format_is_refused(tmp_path):
    assert ".png, .svg or .pdf" in heapsnap("plot", "-o", "heap.gif", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_footprint_is_drawn_below_the_peaks_label():
    parts = FootprintParts(heap_bytes=700, file_bytes=800)
    timeline = (FootprintReading(0, 0), FootprintReading(MS, 1500), FootprintReading(2 * MS, 900))
    profile = replace(profile_of(*HEAPS, rss_bytes=5000), footprint=Footprint(timeline, MS, parts, parts))
    svg = ElementTree.fromstring(chart(profile, time_unit="ms"))
    texts = {text.text.strip(): text for text in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert "footprint" in texts and "RSS" not in texts
    line = next(path for path in svg.iter("{http://www.w3.org/2000/svg}path") if "dasharray" in path.get("style", ""))
    highest = min(map(float, line.get("d").split()[2::3]))
    assert float(texts["peak 700 B"].get("y")) < highest
