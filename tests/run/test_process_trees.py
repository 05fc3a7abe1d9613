"""Every process of a run lands in its profile, with its parent and its ending."""

import grp
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from actors import (
    NOBODY,
    actor_fixture,
    build_actor,
    endings,
    eventually,
    finish,
    held,
    needs_namespaces,
    needs_root,
    notes,
    read_line,
    started,
    state_fixture,
)
from recording import record
from support import HEAPSNAP, heapsnap, require, run

from heapsnap import HeapsnapError, load
from heapsnap.api.events import Event
from heapsnap.api.perf_events import PerfCounter
from heapsnap.collect.series import Series
from heapsnap.run import launch
from heapsnap.run.live_run import LiveRun

FIXTURES = actor_fixture, state_fixture
PERF_EVENT_OPEN = 298 if os.uname().machine == "x86_64" else 241


def patched(code):
    """The command, after some code has changed heapsnap."""
    return sys.executable, "-c", f"{code}\nimport heapsnap.cli; heapsnap.cli.main()"


def test_each_image_has_its_parent_ending_and_heap(actor, tmp_path):
    steps = ["hold=100", "fork", "hold=200", "exec", actor, "hold=300", "fork", "hold=400", "kill=6"]
    profile = record(tmp_path, actor, *steps, status=134)
    assert [process.parent for process in profile.processes] == [None, 0, 1, 2]
    assert endings(profile) == [("exited", 134), ("exec", 0), ("exited", 134), ("signalled", 6)]
    assert [held(profile, process) for process in profile.processes] == [100, 200, 300, 400]
    assert profile.processes[2].command == tuple(map(str, steps[4:]))


def test_a_child_of_system_has_its_signal(actor, tmp_path):
    profile = record(tmp_path, actor, f"system=exec {actor} hold=10 kill=15")
    assert endings(profile) == [("exited", 0), ("exec", 0), ("signalled", 15)]


def test_children_can_be_left_out(actor, tmp_path):
    script = f"{actor} hold=1; env {actor} hold=20; exec {actor} hold=300"
    assert held(record(tmp_path, "sh", "-c", script)) == 321
    assert held(record(tmp_path, "--trace-children=no", "sh", "-c", script)) == 300
    assert held(record(tmp_path, "--trace-children-skip=none,*/env", "sh", "-c", script)) == 301


def test_a_daemon_outlives_the_run_unharmed(actor, tmp_path):
    gate, opening = os.pipe()
    script = f"{actor} hold=1 daemon hold=20 pid await branch=12 exec env; read line <&{gate}"
    with started("bash", "-c", script, pass_fds=[gate]) as child:
        read_line(child)
        os.write(opening, b"\n")
        assert child.wait(30) == 0
        profile = load("out.hs")
        assert endings(profile)[-2:] == [("exited", 0), ("running", 0)] and held(profile) == 21
        assert profile.processes[-1].parent == len(profile.processes) - 2
        variables = finish(child)[1]
    assert "PATH=" in variables and "libheapsnap" not in variables and "HEAPSNAP_STATE=" not in variables
    os.close(gate), os.close(opening)


def test_wait_sees_how_orphans_end(actor):
    with started("--wait", actor, "daemon", "pid", "await", "hold=20", "kill=9") as child:
        read_line(child)
        assert child.poll() is None
        assert finish(child) == (0, "")
    profile = load("out.hs")
    assert endings(profile) == [("exited", 0), ("signalled", 9)] and held(profile) == 20


def test_a_nested_run_has_its_own_profile(actor, tmp_path):
    inner = f"{HEAPSNAP} run -q -o inner.hs {actor} hold=20 fork exec {actor} hold=300"
    assert held(record(tmp_path, actor, "hold=1", f"system={inner}")) == 1
    assert held(load("inner.hs")) == 320


@needs_namespaces
def test_a_pid_namespace_borrows_no_figures(actor):
    with started("unshare", "-rpf", actor, "hold=20", "pid", "await") as child:
        read_line(child)
        profile = LiveRun(child.pid).profile()
        assert finish(child) == (0, "")
    assert profile.processes[-1].pid == 1 and held(profile) == 20
    assert 0 < profile.processes[-1].peak_rss_bytes < 4 << 20


def test_many_short_processes_are_all_there(actor, tmp_path):
    profile = record(tmp_path, "sh", "-c", f"for size in $(seq 500); do {actor} hold=$size; done")
    assert held(profile) == 500 * 501 // 2 and set(endings(profile)) <= {("exited", 0), ("exec", 0)}


def test_past_the_limit_the_smallest_processes_go(actor, state, tmp_path):
    command = patched("import heapsnap.collect.collector as collector; collector.MOST_ENDED = 50")
    script = f"{actor} hold=5000000; for n in $(seq 300); do {actor} hold=1000; done; echo $$; read line; true"
    process_count = len(record(tmp_path, "sh", "-c", script).processes)
    with subprocess.Popen([*command, "run", "-q", "sh", "-c", script], stdin=-1, stdout=-1, stderr=-1) as child:
        read_line(child)
        eventually(lambda: len(list(state.glob("*/*/*.state"))) == 1)
        eventually(lambda: len(LiveRun(child.pid).profile().processes) <= 51)
        meanwhile = LiveRun(child.pid).profile()
        assert finish(child) == (0, "")
    for profile in (meanwhile, load("out.hs")):
        actors = [process for process in profile.processes if process.command[0] == str(actor)]
        assert len(profile.processes) <= 51 and held(profile) == 5000000 + 1000 * (len(actors) - 1)
        omitted = int(notes(profile).partition("lacks the ")[2].split()[0])
        assert omitted + len(profile.processes) == process_count


def test_a_series_stays_bounded_and_even():
    series = Series(20)
    for clock in range(0, 1_000_000, 10):
        series.add(clock, 3 * clock)
    clocks = [clock for clock, _ in series.readings]
    assert len(clocks) <= 20 and (clocks[0], clocks[-1]) == (0, 999_990)
    assert max(map(int.__sub__, clocks[1:], clocks)) < 200_000 and series.at(123_456) == 3 * 123_456


def needs_counter(event):
    try:
        PerfCounter(event, os.getpid()).close()
    except HeapsnapError as error:
        pytest.skip(str(error))


def test_instructions_become_the_time_unit(actor):
    """Processor time stands in for the counter, which virtual machines lack. A nap adds none."""
    needs_counter(Event.TASK_CLOCK)
    command = patched("import heapsnap.run.instructions as module; module.EVENT = module.Event.TASK_CLOCK")
    run(*command, "run", "-q", "--time-unit=i", actor, "spin=100", "nap=500000", "hold=1")
    profile = load("out.hs")
    assert profile.time_unit == "i" and held(profile) == 1
    assert 0 < profile.end.time < profile.end.elapsed_ns - 400e6


def test_real_instructions_are_counted(actor):
    needs_counter(Event.INSTRUCTIONS)
    heapsnap("run", "-q", "--time-unit=i", actor, "spin=20")
    assert load("out.hs").end.time > 1_000_000


def test_without_a_counter_the_program_does_not_start(actor):
    without = (actor, f"refuse={PERF_EVENT_OPEN}", "exec")
    result = run(*without, HEAPSNAP, "run", "-q", "--time-unit=i", actor, "pid", status=2)
    assert "Cannot count instructions" in result.stderr and not result.stdout and not os.listdir()


@pytest.fixture
def public(monkeypatch):
    """A folder that other users can enter, which also takes the state."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("HEAPSNAP_STATE_DIR", folder)
        yield Path(folder)
        assert not list(Path(folder).glob("heapsnap-*"))


def test_state_is_private(actor, state):
    with started(actor, "hold=1", "fork", "hold=1", "pid", "await", umask=0) as child:
        read_line(child)
        paths = list(state.rglob("*"))
        assert len(paths) >= 7 and not any(path.lstat().st_mode & 0o077 for path in paths if not path.is_symlink())
        finish(child)


@needs_root
@pytest.mark.parametrize("through_static", [False, True])
def test_workers_of_another_user_are_recorded_in_private(public, tmp_path, through_static):
    actor, wrapper = build_actor(public / "actor"), build_actor(public / "static", "-static")
    hidden = tmp_path / "libheapsnap.so"  # as in root's home
    hidden.write_bytes(Path(launch.LIBRARY).read_bytes())
    tmp_path.chmod(0o700)
    command = patched(f"import heapsnap.run.launch as launch; launch.LIBRARY = {str(hidden)!r}")
    dropping = ["exec", wrapper, f"user={NOBODY}", "exec", actor] if through_static else [f"user={NOBODY}"]
    steps = ["hold=1", *dropping, "fork", "hold=20", "exec", actor, "hold=300", "pid", "await"]
    with subprocess.Popen([*command, "run", "-q", actor, *steps], stdin=-1, stdout=-1, stderr=-1) as child:
        read_line(child)
        (outer,) = public.glob("heapsnap-*")
        (inner,) = outer.iterdir()
        for folder in (outer, inner):
            assert (
                "denied" in run("ls", folder, user=NOBODY - 1, group=NOBODY - 1, status=2, env={"LC_ALL": "C"}).stderr
            )
        assert {stat.S_IMODE(path.stat().st_mode) for path in inner.glob("*.state")} == {0o600}
        assert finish(child) == (0, "")
    assert held(load("out.hs")) == 321


@pytest.mark.parametrize(
    ("options", "status"), [((), 2), (("--trace-children-skip=static",), 0), (("--trace-children=no",), 0)]
)
def test_no_budget_passes_without_a_child_unless_it_was_left_out(tmp_path, options, status):
    static = build_actor(tmp_path / "static", "-static")
    heapsnap("run", "-q", *options, "sh", "-c", f"{static} hold=100; true")
    heapsnap("check", "--max-peak=10M", status=status)


@needs_root
def test_a_new_root_folder_breaks_no_child(actor, tmp_path):
    for path in {*run("ldd", actor).stdout.split(), str(actor)}:
        if path.startswith("/"):
            run("install", "-D", path, f"jail{path}")
    result = heapsnap("run", "-q", actor, "fork", "chroot=jail", "hold=20", "exec", actor, "exit=7", status=7)
    profile = load("out.hs")
    assert not result.stderr and held(profile) == 20 and "as by chroot" in notes(profile)


@needs_root
@needs_namespaces
@pytest.mark.parametrize("last_step", ["exec /bin/true", "(/bin/true); exit"])
def test_children_behind_a_mount_over_the_state_are_noted(tmp_path, last_step):
    (state := tmp_path / "state").mkdir()
    script = f"mount -t tmpfs none {state} && {last_step}"
    result = heapsnap("run", "-q", "unshare", "--mount", "sh", "-c", script, env={"HEAPSNAP_STATE_DIR": state})
    assert not result.stderr and "sh lost its way to heapsnap's state" in notes(load("out.hs"))


@needs_root
def test_nginx_started_as_root_shows_its_workers(public):
    settings = f"""daemon off; user nobody {grp.getgrgid(NOBODY).gr_name}; worker_processes 2;
        pid {public}/pid; error_log stderr; events {{}}
        http {{ access_log off; server {{ listen unix:{public}/socket; return 200 served; }} }}"""
    (public / "nginx.conf").write_text(settings)
    with started(require("nginx"), "-c", public / "nginx.conf") as child:
        eventually((public / "pid").exists)
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(public / "socket"))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert client.makefile().read().endswith("served")
        child.send_signal(signal.SIGQUIT)
        assert finish(child) == (0, "")
    workers = load("out.hs").processes[1:]
    assert len(workers) == 2 and all(worker.peak.heap_bytes > 100_000 for worker in workers)
