"""Kills, full disks and readers from outside cost neither the profile nor the program."""

import os
import random
import signal
from collections import Counter
from pathlib import Path

import pytest
from actors import (
    actor_fixture,
    endings,
    eventually,
    finish,
    held,
    needs_namespaces,
    notes,
    read_line,
    started,
    state_fixture,
    state_letter,
)
from recording import bytes_by_innermost, functions, record
from support import HEAPSNAP, ROOT, compile_program, heapsnap, missing, run

from heapsnap import load
from heapsnap.model import CaveatKind
from heapsnap.run.live_run import LiveRun
from heapsnap_ext.collect.mapped_state import read_memory

FIXTURES = actor_fixture, state_fixture
MIB = 1 << 20
THREADS = 3


def check_churn(profile, process):
    """Every snapshot adds up, and is an instant that the threads of `churn` can have passed through."""
    for snapshot in process.snapshots:
        blocks = Counter()
        for stack, size_bytes, count in snapshot.usage:
            name = functions(profile, stack)[-1]
            blocks[name] += count
            assert count > 0 and size_bytes == count * {"first": 1000, "second": 24}.get(name, size_bytes / count)
        assert snapshot.usage.total_bytes == snapshot.heap_bytes and snapshot.total_bytes <= process.peak.total_bytes
        assert 0 <= blocks["first"] - blocks["second"] <= THREADS
    times = [snapshot.time for snapshot in process.snapshots]
    assert times == sorted(times)


def test_two_hundred_kills_at_random_instants(actor, tmp_path):
    naps = random.Random(4).choices(range(8_000), k=200)
    script = "; ".join(f"{actor} churn={THREADS} churned nap={nap} kill=9" for nap in naps)
    profile = record(tmp_path, "sh", "-c", f"{script}; true")
    killed = [process for process in profile.processes if process.command[0] == str(actor)]
    assert [process.ending for process in killed] == [("signalled", 9)] * 200
    assert all(process.allocated.total_count > 5000 for process in killed)
    for process in killed:
        check_churn(profile, process)


def test_snapshots_of_a_busy_program_are_consistent(actor):
    with started(actor, "hold=5", "fork", f"churn={THREADS}", "pid", "await") as child:
        pid = int(read_line(child))
        live, times = LiveRun(pid), set()
        while len(times) < 20:
            profile = live.profile()
            check_churn(profile, profile.processes[1])
            times.add(profile.processes[1].end.time)
        for target in (pid, child.pid):
            heapsnap("snapshot", target, "-o", "now.hs")
            profile = load("now.hs")
            assert endings(profile) == [("running", 0)] * 2 and held(profile) == 5
        assert finish(child) == (0, "")


def test_snapshots_of_a_busy_program_with_many_stacks_are_consistent(actor):
    """Its counters are copied while it changes them."""
    with started(actor, "branch=15", "roam=15", "pid", "await") as child:
        live, times = LiveRun(int(read_line(child))), set()
        while len(times) < 5:
            profile = live.profile()
            for snapshot in (*profile.processes[0].snapshots[::7], profile.peak, profile.end):
                assert snapshot.usage.total_bytes == snapshot.heap_bytes
            assert all(count > 0 for _, _, count in profile.end.usage)
            times.add(profile.end.time)
        assert finish(child) == (0, "")


def test_snapshot_of_a_stopped_program_has_its_last_allocation(actor):
    with started(actor, "branch=10", "hold=5", "pid", "kill=19") as child:
        pid = int(read_line(child))
        eventually(lambda: state_letter(pid) == "T")
        heapsnap("snapshot", pid, "-o", "now.hs")
        os.kill(pid, signal.SIGCONT)
        assert finish(child) == (0, "")
    profile = load("now.hs")
    assert bytes_by_innermost(profile, profile.end.usage) == {"branch": 102_400, "hold": 5}


def test_snapshot_needs_a_run():
    assert "not part of a `heapsnap run`" in heapsnap("snapshot", os.getpid(), status=2).stderr
    assert "no process" in heapsnap("snapshot", 1 << 30, status=2).stderr


def test_recover_after_both_are_killed(actor):
    with started(
        "-o", "job.hs", actor, "hold=1", "exec", actor, "hold=20", "fork", "hold=300", "pid", "await"
    ) as child:
        pid = int(read_line(child))
        os.killpg(child.pid, signal.SIGKILL)
        eventually(lambda: state_letter(pid) == "Z")
        finish(child)
    assert "heapsnap recover" in heapsnap("print", "job.hs", status=2).stderr
    assert "job.hs" in heapsnap("recover").stderr
    profile = load("job.hs")
    assert held(profile) == 321 and endings(profile) == [("exec", 0), ("unknown", 0), ("unknown", 0)]


def test_the_program_outlives_a_killed_heapsnap(actor):
    with started(actor, "hold=1", "pid", "await", "hold=20", "exec", actor, "hold=300", "exit=4") as child:
        pid = int(read_line(child))
        child.kill(), child.wait()
        assert "still running" in heapsnap("recover", "-o", "early.hs").stderr and held(load("early.hs")) == 1
        finish(child)
    eventually(lambda: state_letter(pid) == "Z")
    heapsnap("recover")
    profile = load("out.hs")
    assert held(profile) == 321 and endings(profile)[-1] == ("exited", 4)


def killed_run(actor, output):
    """Its first three children are in the archive, whose path it returns."""
    script = f"{actor} hold=1; {actor} hold=20; {actor} hold=300; echo $HEAPSNAP_STATE; read line"
    with started("-o", output, "sh", "-c", script) as child:
        folder = Path(read_line(child))
        eventually(lambda: len(list(folder.glob("*.state"))) == 1)
        child.kill()
        finish(child)
    return folder / "archive"


@pytest.mark.parametrize("place", [16, 23, 40, -5], ids=["length", "huge length", "first entry", "last entry"])
def test_damage_in_an_archive_costs_only_its_entry(actor, place):
    archive, _ = killed_run(actor, "damaged.hs"), killed_run(actor, "whole.hs")
    data = bytearray(archive.read_bytes())
    data[place] ^= 0x55
    archive.write_bytes(data)
    heapsnap("recover")
    damaged = load("damaged.hs")
    assert held(load("whole.hs")) == 321 and "lacks 1 process" in notes(damaged)
    assert sum(process.command[0] == str(actor) for process in damaged.processes) == 2


def test_a_run_that_cannot_be_saved_does_not_block_the_others(actor):
    killed_run(actor, "first.hs"), killed_run(actor, "second.hs")
    os.mkdir("first.hs"), os.utime("first.hs", (0, 0))
    assert "first.hs" in heapsnap("recover", status=2).stderr and held(load("second.hs")) == 321
    heapsnap("recover", "-o", "third.hs")


def test_a_stopped_supervisor_does_not_stall_ignore_fn(actor):
    with started("--ignore-fn=hold", actor, "hold=1", "pid", "await", "branch=8", "pid") as child:
        read_line(child)
        child.send_signal(signal.SIGSTOP)
        child.stdin.write(b"\n")
        read_line(child)
        child.send_signal(signal.SIGCONT)
        assert finish(child) == (0, "")
    profile = load("out.hs")
    assert held(profile) == 0 and "no answer about --ignore-fn" in notes(profile)


def test_a_snapshot_leaves_out_the_workers_that_have_ended(actor):
    with started("sh", "-c", f"{actor} hold=300; {actor} hold=20 pid await; true") as child:
        read_line(child)
        heapsnap("snapshot", child.pid, "-o", "now.hs")
        assert finish(child) == (0, "")
    assert (held(load("now.hs")), held(load("out.hs"))) == (20, 320)


def test_a_destination_that_vanishes_loses_nothing(actor):
    os.mkdir("results")
    result = heapsnap("run", "-o", "results/a.hs", actor, "hold=5", "system=rmdir results", status=2)
    assert "heapsnap recover" in result.stderr
    heapsnap("recover", "-o", "a.hs")
    assert held(load("a.hs")) == 5


def test_a_failed_allocation_has_its_size_and_stack(actor, tmp_path):
    profile = record(tmp_path, "sh", "-c", f"ulimit -v 50000; exec {actor} hold=5 hold=90000000 kill=6", status=-6)
    ((stack, size_bytes),) = profile.combined.failures
    assert (functions(profile, stack)[-1], size_bytes, held(profile)) == ("hold", 90_000_000, 5)


def caveat_kinds(profile):
    return [caveat.kind for caveat in profile.combined.caveats]


@pytest.mark.parametrize("limit", ["-v 12000", "-f 4000"])
def test_under_a_limit_the_program_goes_on_and_the_profile_says_so(actor, tmp_path, limit):
    steps = "hold=5 branch=16 exit=3"
    profile = record(tmp_path, "sh", "-c", f"ulimit {limit}; exec {actor} {steps}", status=3)
    assert held(profile) == 5 and caveat_kinds(profile) == [CaveatKind.STOPPED_EARLY]


@needs_namespaces
def test_on_a_full_disk_the_program_goes_on_and_the_profile_says_so(actor, state):
    steps = f"hold=5 fill={state}/filler branch=16 fork hold=20 pid exit=3"
    script = f"mount -t tmpfs -o size=3m none {state} && {HEAPSNAP} run -q {actor} {steps}"
    assert run("unshare", "-rm", "sh", "-c", script, status=3).stdout.strip().isdecimal()
    profile = load("out.hs")
    assert held(profile) == 5 and caveat_kinds(profile) == [CaveatKind.STOPPED_EARLY, CaveatKind.NO_ROOM_FOR_PROCESSES]


@pytest.fixture
def small_group():
    """The file that takes processes into a memory control group of 100 MiB, within this process's."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = f"memory{groups['memory']}" if "memory" in groups else f".{groups.get('', '')}"
    folder = Path("/sys/fs/cgroup", parent, f"heapsnap-test-{os.getpid()}")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this user cannot make a control group")
    try:
        limits = [*folder.glob("memory.limit_in_bytes"), *folder.glob("memory.max")]
        if not limits or Path("/proc/swaps").read_text().count("\n") > 1:
            pytest.skip("memory cannot be limited here")
        limits[0].write_text(str(100 * MIB))
        yield folder / "cgroup.procs"
    finally:
        eventually(lambda: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


def test_an_out_of_memory_kill_is_told_from_another(actor, small_group):
    script = f"{actor} hold=5 kill=9; {actor} {'hold=4000000 ' * 50}; true"
    run("sh", "-c", f"echo $$ >{small_group}; exec {HEAPSNAP} run -q sh -c '{script}'")
    profile = load("out.hs")
    assert endings(profile) == [("exited", 0), ("signalled", 9), ("out-of-memory", 9)]
    assert 50 * MIB < held(profile) < 110 * MIB and profile.processes[2].peak_rss_bytes > 50 * MIB


def test_the_peak_rss_of_a_killed_program(actor, tmp_path):
    ballast = b"x" * (100 * MIB)  # a caller's size must not count
    profile = record(tmp_path, actor, f"hold={80 * MIB}", "kill=9", status=-9)
    assert ballast and 79 * MIB < profile.processes[0].peak_rss_bytes < 90 * MIB


def mapped_mib(profile):
    (site,) = (site for site in profile.combined.mapped if functions(profile, site.stack)[-1] == "reserve")
    return tuple(round(size_bytes / MIB) for size_bytes in site[1:])


def test_mapped_memory_tells_reserved_from_resident(actor, tmp_path):
    profile = record(tmp_path, actor, f"reserve={100 * MIB}", f"touch={30 * MIB}", f"unmap={20 * MIB}")
    assert mapped_mib(profile) == (100, 30, 80, 10) and profile.peak.heap_bytes < MIB


def test_random_mappings_agree_with_a_table_of_pages(tmp_path):
    program = compile_program(ROOT / "tests/programs/processes/random_mappings.c", tmp_path / "program")
    expected = heapsnap("run", "-q", program).stdout.split()
    profile = load("out.hs")
    sites = {functions(profile, site.stack)[-1]: site for site in profile.combined.mapped}
    found = [(sites[name].end_reserved_bytes, sites[name].end_resident_bytes) for name in ("north", "south", "east")]
    assert found == [(int(size), int(size)) for size in expected] and min(found)[0] > MIB


def test_a_killed_process_has_its_resident_memory(actor, state):
    """Only the supervisor can have measured it: the program touched its pages after its last hook."""
    with started(actor, "fork", f"reserve={100 * MIB}", f"touch={30 * MIB}", "pid", "await", "kill=9") as child:
        (path,) = state.glob(f"*/*/{read_line(child)}-*")
        with path.open("rb") as file:
            eventually(lambda: read_memory(file.fileno()).unseen_bytes >= 30 * MIB)
        assert finish(child)[0] == 137
    profile = load("out.hs")
    assert mapped_mib(profile) == (100, 30, 100, 30) and profile.processes[1].peak_rss_bytes > 30 * MIB


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_an_allocators_arenas_are_not_counted_twice(actor, tmp_path, allocator):
    if run("true", env={"LD_PRELOAD": allocator}).stderr:
        missing(allocator)
    profile = record(tmp_path, "env", f"LD_PRELOAD={allocator}", actor, f"hold={50 * MIB}")
    assert held(profile) == 50 * MIB and sum(site.peak_reserved_bytes for site in profile.combined.mapped) < MIB


def test_pages_as_heap_charges_growth_to_the_allocation(actor, tmp_path):
    profile = record(tmp_path, "--pages-as-heap=yes", actor, f"reserve={MIB}", f"hold={8 * MIB}", "branch=14")
    sizes = bytes_by_innermost(profile, profile.end.usage)
    assert sizes["reserve"] == MIB and 8 * MIB <= sizes["hold"] < 8.3 * MIB
    assert abs(sizes["branch"] - 112 * 2**14) < 0.3 * MIB  # glibc's chunks
