"""The footprint and its parts agree with the kernel, with allocators' own counts and with known sizes."""

import os
import signal
from collections import Counter
from typing import NamedTuple

import pytest
from actors import eventually, finish, read_line, started, state_fixture  # noqa: F401
from recording import functions
from support import HEAPSNAP, ROOT, compile_program, heapsnap, missing, run

from heapsnap import Profile, load
from heapsnap.analysis.blame import Blame
from heapsnap.collect.footprint.journal import Journal
from heapsnap.reports.footprint import gap_section
from heapsnap.reports.style import Style
from heapsnap_ext.collect.address_space import parse_regions

MIB = 1 << 20
SIZE = 64 * MIB  # of each scene


def about(size_bytes):
    return pytest.approx(size_bytes, rel=0.05, abs=2 * MIB)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    source = ROOT / "tests/programs/footprint/scenes.c"
    return compile_program(source, tmp_path_factory.mktemp("scenes") / "scenes", "-fno-optimize-sibling-calls", "-ldl")


class Played(NamedTuple):
    profile: Profile
    pss_bytes: int
    free_bytes: int  # by the allocator's own count
    summary: str


def play(*command):
    result = heapsnap("run", "-o", "out.hs", *command)
    return Played(load("out.hs"), *map(int, result.stdout.split()), result.stderr)


def lines(profile, measure):
    """Bytes by the innermost function."""
    sizes = Counter()
    for stack, size_bytes, _ in profile.combined.measures[measure]:
        sizes[functions(profile, stack)[-1]] += size_bytes
    return sizes


@pytest.mark.parametrize(
    ("scene", "part", "measure", "line"),
    [
        ("live", "heap_bytes", None, None),
        ("mixed", "heap_bytes", None, None),
        ("pinned", "allocator_free_bytes", "pinned", "note"),
        ("mapped", "mapped_bytes", "unseen", "mapped"),
        ("own_allocator", "mapped_bytes", "unseen", "own_allocator"),
        ("moved_break", "mapped_bytes", "unseen", "moved_break"),
        ("raw", "mapped_bytes", "unseen", "<raw system calls>"),
        ("raw_break", "mapped_bytes", "unseen", "<raw system calls>"),
        ("memfd", "shared_bytes", "shared", "new_object"),
        ("system_v", "shared_bytes", "shared", "system_v"),
        ("threads", "stack_bytes", "thread_stacks", "threads"),
        ("in_static", "file_bytes", None, None),
    ],
)
def test_each_part_has_its_size_and_line_and_they_add_up_to_pss(scenes, scene, part, measure, line):
    profile, pss_bytes, _, _ = play(scenes, scene)
    for parts in profile.footprint.peak, profile.footprint.end:
        assert parts.total_bytes + parts.profiler_bytes == about(pss_bytes)
        assert parts.total_bytes == about(SIZE) and parts.other_bytes < 2 * MIB
    assert getattr(profile.footprint.end, part) == about(SIZE)
    assert not measure or lines(profile, measure)[line] == about(SIZE)
    assert profile.combined.peak_unseen_bytes == (about(SIZE) if measure == "unseen" else 0)


def test_free_memory_agrees_with_mallinfo_and_the_summary_names_what_pins_it(scenes):
    profile, _, free_bytes, summary = play(scenes, "pinned")
    assert profile.footprint.end.allocator_free_bytes == about(free_bytes)
    assert "in note" in summary.partition("pinned there by")[2].splitlines()[1]
    assert "malloc_trim" in gap_section(profile, profile.processes, Blame(profile.stacks), Style()).lines[-1]


def test_free_memory_agrees_with_jemallocs_statistics(scenes):
    if run("true", env={"LD_PRELOAD": "libjemalloc.so.2"}).stderr:
        missing("libjemalloc.so.2")
    profile, _, free_bytes, _ = play("env", "LD_PRELOAD=libjemalloc.so.2", scenes, "live", "thinned")
    assert free_bytes > SIZE / 2
    assert free_bytes <= profile.footprint.end.allocator_free_bytes < free_bytes + 6 * MIB  # with its own metadata
    assert profile.combined.peak_unseen_bytes == 0


def test_nothing_is_said_when_the_footprint_is_the_heap(scenes):
    summary = play(scenes, "live").summary
    assert "peak footprint" in summary and "Footprint" not in summary and "outside" not in summary
    heapsnap("check", "--max-pinned=2M", "out.hs")


def test_untouched_blocks_hide_no_other_memory(scenes):
    profile = play(scenes, "untouched", "pinned").profile
    assert profile.footprint.end.heap_bytes < 3 * MIB and profile.footprint.end.allocator_free_bytes == about(SIZE)


@pytest.mark.parametrize("scene", ["unmapped", "advised"])
def test_memory_that_is_given_back_at_once_still_counts_with_the_heap(scenes, scene):
    profile, _, _, summary = play(scenes, "live", scene)
    assert profile.combined.peak_with_unseen_bytes == about(2 * SIZE) and profile.end.unseen_bytes == 0
    assert profile.footprint.peak.total_bytes == about(2 * SIZE) and profile.footprint.end.total_bytes == about(SIZE)
    assert summary.index(f"in {scene}") < summary.index("in live")
    heapsnap("check", "--max-peak=100M", "out.hs", status=1)


def test_pages_that_were_only_read_cost_nothing(scenes):
    profile = play(scenes, "only_read").profile
    assert profile.combined.peak_unseen_bytes < 2 * MIB and profile.footprint.peak.total_bytes < 4 * MIB


def test_shared_memory_that_is_kept_unread_counts(scenes):
    assert play(scenes, "handed_over").profile.footprint.end.shared_bytes == about(SIZE)


@pytest.mark.parametrize("scene", ["never_joined", "kept_batches"])
def test_thread_stacks_and_shared_memory_are_seen_to_grow(scenes, scene):
    growing = play(scenes, scene).summary.partition("Still growing at the end, in mappings")[2]
    assert f"in {scene}" in growing or "in new_object" in growing


def journal_in(state):
    return Journal.load(next(state.glob("*/*")) / "footprint")


def test_a_child_that_never_allocates_has_its_copies_counted(scenes, state):
    with started("-o", "out.hs", scenes, "live", "copied", "await") as child:
        read_line(child)
        eventually(lambda: journal_in(state).peak.copied_bytes > 0.97 * SIZE)
        finish(child)
    profile = load("out.hs")
    assert (profile.footprint.peak.heap_bytes, profile.footprint.peak.copied_bytes) == (about(SIZE), about(SIZE))
    assert lines(profile, "copied")["live"] == about(SIZE)


def test_a_snapshot_has_the_split_and_the_pinning_lines_of_now(scenes):
    with started("-o", "out.hs", scenes, "pinned", "await") as child:
        read_line(child)
        heapsnap("snapshot", child.pid, "-o", "now.hs")
        finish(child)
    profile = load("now.hs")
    assert profile.footprint.end.allocator_free_bytes == about(SIZE) and lines(profile, "pinned")["note"] == about(SIZE)


@pytest.mark.parametrize("kills_heapsnap", [False, True])
def test_a_killed_run_keeps_its_last_split(scenes, state, kills_heapsnap):
    with started("-o", "out.hs", scenes, "pinned", "raw", "await", "killed") as child:
        read_line(child)
        eventually(lambda: journal_in(state).end.mapped_bytes > 0.97 * SIZE)
        if kills_heapsnap:
            os.killpg(child.pid, signal.SIGKILL)
        finish(child)
    if kills_heapsnap:
        eventually(lambda: not heapsnap("recover", status=None).returncode)
    profile = load("out.hs")
    assert profile.footprint.end[1:3] == (about(SIZE), about(SIZE))  # free and mapped
    assert profile.combined.peak_unseen_bytes == about(SIZE)


def test_parts_are_unknown_where_proc_refuses(scenes):
    without_ptrace = ["setpriv", "--bounding-set=-sys_ptrace,-perfmon,-sys_admin"] * (os.geteuid() == 0)
    run(*without_ptrace, HEAPSNAP, "run", "-q", "-o", "out.hs", scenes, "secretive", "pinned")
    end = load("out.hs").footprint.end
    assert end.heap_bytes is None and end.allocator_free_bytes is None and end.other_bytes >= SIZE


def test_a_region_that_grew_while_it_was_listed_counts_once():
    listing = "1000-3000 rw-p 0 00:00 0\nRss: 8 kB\n1000-5000 rw-p 0 00:00 0\nRss: 12 kB\n"
    assert [region.resident_bytes for region in parse_regions(listing.encode())] == [12 << 10]
