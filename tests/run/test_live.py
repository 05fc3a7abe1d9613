"""The live view's screen."""

from dataclasses import replace

import pytest
from profiles import ProfileBuilder, empty_profile, profile_of

from heapsnap.model import Ending, EndingKind
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading, Keeper
from heapsnap.reports.live import SORTS, Dashboard
from heapsnap.reports.style import Style
from heapsnap.text import width_of

MIB = 1 << 20


def service(steps=30):
    builder = ProfileBuilder()
    heaps = [{"load app.py:1": 20 * MIB, "remember cache.py:9": step * MIB // 4} for step in range(steps)]
    builder.process(*heaps, ending=Ending(EndingKind.RUNNING), rss_bytes=50 * MIB)
    builder.process({}, {"job gone.py:1": 500 * MIB})
    return builder.profile()


@pytest.mark.parametrize(("width", "height"), [(80, 24), (30, 5), (200, 60), (40, 20)])
@pytest.mark.parametrize("profile", [service, empty_profile])
def test_every_view_fills_the_screen_exactly(profile, width, height):
    dashboard = Dashboard(profile())
    for _ in SORTS:
        lines = dashboard.lines(Style(width), height)
        assert len(lines) == height and max(map(width_of, lines)) <= width
        dashboard.next_sort()
        dashboard.next_grouping()


def test_rss_shows_even_just_above_the_heap():
    dashboard = Dashboard(profile_of({"a": 100 * MIB}, {"a": 100 * MIB}, rss_bytes=101 * MIB))
    assert "│" + "·" * 68 in dashboard.lines(Style(), 24)[2]


def test_the_footprint_takes_the_place_of_rss():
    parts = FootprintParts(heap_bytes=20 * MIB, mapped_bytes=57 * MIB)
    footprint = Footprint((FootprintReading(0, parts.total_bytes),), 0, parts, parts, Keeper.UNKNOWN)
    screen = "\n".join(Dashboard(replace(service(), footprint=footprint)).lines(Style(120), 24))
    assert "footprint 77.0 MiB" in screen and "RSS" not in screen.partition("running")[0]


def test_what_an_ended_process_never_freed_is_not_live_now():
    dashboard = Dashboard(service(10))
    dashboard.update(service(41))
    screen = "\n".join(dashboard.lines(Style(), 24))
    assert "Heap 30.0 MiB" in screen and "gone.py" not in screen
    assert "Growing\n  +10.0 MiB" in screen and "1 running, 1 ended" in screen
