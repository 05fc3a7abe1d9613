"""Units, sizes as people type them, and text that stays text."""

import pytest

from heapsnap import text
from heapsnap.errors import HeapsnapError


@pytest.mark.parametrize(
    ("typed", "size_bytes"),
    [
        ("4096", 4096),
        ("200M", 200 << 20),
        ("128k", 128 << 10),
        ("1.5GiB", 3 << 29),
        ("512Mi", 512 << 20),
        (" 50 MB ", 50_000_000),
        ("50mb", 50_000_000),
        (".5K", 512),
        ("1,000,000 bytes", 1_000_000),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_sizes_are_read_as_gnu_tools_read_them(typed, size_bytes):
    assert text.parse_bytes(typed) == size_bytes


@pytest.mark.parametrize("typed", ["", "M", "-5M", "1,5G", "5%", "1e9", "nan", "5 MM", "9" * 5000])
def test_what_is_no_size_is_refused(typed):
    with pytest.raises(HeapsnapError, match="is not a size"):
        text.parse_bytes(typed)


def test_units_change_before_a_figure_gets_too_long():
    sizes = [0, 1023, 1024, 1023_900, 1023_999, -(5 << 30)]
    assert [*map(text.format_bytes, sizes)] == ["0 B", "1023 B", "1.0 KiB", "999.9 KiB", "1.0 MiB", "-5.0 GiB"]
    assert [*map(text.format_count, [99_999, 999_499, 999_500, 10**9])] == ["99,999", "999 k", "1.0 M", "1.0 G"]
    seconds = [0.0003, 0.035, 0.9996, 119.96, 3599.7, 200_000]
    durations = ["0.3 ms", "35 ms", "1.0 s", "2 min 0 s", "1 h 0 min", "2 d 7 h"]
    assert [text.format_duration(second * 1e9) for second in seconds] == durations


def test_controls_direction_marks_and_invalid_bytes_are_escaped():
    assert text.printable("é\x1b[2J\n\x9b\u202e\udcff") == r"é\x1b[2J\n\x9b\u202e\xff"
    assert text.valid_unicode("é\n\udcff") == "é\n\\xff"


def test_wide_characters_count_twice_when_text_is_cut():
    assert text.fit("日本語のファイル", 8) == "日本語…"
    assert text.fit("abcdefgh", 5, keep_end=True) == "…efgh"
