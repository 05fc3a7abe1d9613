"""Writing a file loses nothing."""

import errno
import multiprocessing
import os
import stat
from pathlib import Path

import pytest
from profiles import profile_of
from support import heapsnap

from heapsnap.errors import HeapsnapError
from heapsnap.formats import hs, load
from heapsnap.formats.files import check_destination, replace_atomically, save_default


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def holding(size_bytes):
    return profile_of({"main": size_bytes})


def sizes_by_name():
    return {name: load(name).peak.heap_bytes for name in os.listdir()}


def test_a_profile_replaces_a_profile_or_an_empty_file_and_keeps_its_mode():
    Path("a.hs").touch(0o600)
    hs.save(holding(1), "a.hs")
    hs.save(holding(2), "a.hs")
    assert sizes_by_name() == {"a.hs": 2}
    assert stat.S_IMODE(os.stat("a.hs").st_mode) == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("prog.c", "is not a heapsnap profile"),
        ("link", "is not a heapsnap profile"),
        (".", "is a folder"),
        ("new/", "is a folder"),
        ("nowhere/a.hs", "its folder does not exist"),
        ("prog.c/a.hs", "not a directory"),
        ("loop", "symbolic links"),
        ("x" * 300, "too long"),
        ("", "is empty"),
    ],
)
def test_other_destinations_are_refused(name, cause):
    Path("prog.c").write_text("int main() {}")
    os.symlink("prog.c", "link")
    os.symlink("loop", "loop")
    with pytest.raises(HeapsnapError, match=cause):
        check_destination(name)
    assert sorted(os.listdir()) == ["link", "loop", "prog.c"]


def test_a_link_stays_a_link():
    os.symlink("real.hs", "link.hs")
    hs.save(holding(1), "link.hs")
    assert os.path.islink("link.hs") and sizes_by_name() == {"link.hs": 1, "real.hs": 1}


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        hs.save(holding(5), "pipe")
        assert hs.read(reader.read(), "pipe").peak.heap_bytes == 5
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    hs.save(holding(1), "a.hs")
    with pytest.raises(HeapsnapError, match="no space left"), replace_atomically("a.hs") as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert sizes_by_name() == {"a.hs": 1}


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_earlier_default_profiles_are_numbered_in_order(has_hard_links, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    assert [save_default(holding(size)) for size in (1, 2, 3)] == ["out.hs"] * 3
    assert sizes_by_name() == {"out.1.hs": 1, "out.2.hs": 2, "out.hs": 3}


def test_another_kind_of_file_keeps_the_default_name():
    Path("out.hs").write_text("main = pure ()")
    assert load(save_default(holding(1))).peak.heap_bytes == 1
    assert Path("out.hs").read_text() == "main = pure ()"


def save_twenty(first):
    for size in range(first, first + 20):
        save_default(holding(size))


def test_writers_that_share_a_folder_lose_nothing():
    with multiprocessing.get_context("fork").Pool(8) as pool:
        pool.map(save_twenty, range(1, 161, 20))
    assert sorted(sizes_by_name().values()) == list(range(1, 161))


def test_an_export_replaces_neither_its_input_nor_a_profile():
    hs.save(holding(1), "a.hs")
    hs.save(holding(2), "b.hs")
    for _ in range(2):
        heapsnap("export", "a.hs", "--format=massif", "-o", "massif.out")
    assert "also an input" in heapsnap("export", "massif.out", "--format=massif", "-o", "./massif.out", status=2).stderr
    for output in ("b.hs", "massif.out"):
        assert "is a profile" in heapsnap("export", "a.hs", "-o", output, status=2).stderr
    assert sizes_by_name() == {"a.hs": 1, "b.hs": 2, "massif.out": 1}


def test_standard_output_by_name_is_appended_to():
    hs.save(holding(1), "a.hs")
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        heapsnap("export", "a.hs", "-o", "/dev/stdout", stdout=log)
    assert Path("log").read_text() == "before\nmain 1\n"
