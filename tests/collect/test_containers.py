"""State on the folders that containers have: a small /dev/shm, and overlayfs, where a mapping keeps no lock."""

import os
import signal
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest
from actors import (
    NOBODY,
    actor_fixture,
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
    state_letter,
)
from recording import bytes_by_innermost, record
from support import HEAPSNAP, heapsnap, run

from heapsnap import load
from heapsnap.collect import proc

FIXTURES = actor_fixture, state_fixture
MIB = 1 << 20
FLOCK, TRUNCATE = (73, 76) if os.uname().machine == "x86_64" else (32, 45)  # system calls
MOUNTS = """
mount -t tmpfs -o size=64m none /dev/shm && mount -t tmpfs none layers && cd layers && mkdir lower upper work &&
mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none ../temporary && echo mounted && read line
"""


@pytest.fixture(params=["root", "user"])
def inside(request, tmp_path):
    """The words that run a command with a container's mounts: as root, or as a user with no capabilities."""
    os.mkdir("layers"), os.mkdir("temporary")
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", MOUNTS], stdin=-1, stdout=-1, stderr=-1) as holder:
        if read_line(holder) != "mounted":
            pytest.skip("overlayfs cannot be mounted here")
        entering = ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials", f"--wd={tmp_path}"]
        user = ["unshare", "--map-user=1000", "--map-group=1000"] * (request.param == "user")
        yield [*entering, *user, "env", "-u", "HEAPSNAP_STATE_DIR", f"TMPDIR={tmp_path}/temporary"]
        assert not os.listdir(f"/proc/{holder.pid}/root{tmp_path}/temporary")


def await_chores(child):
    """Returns once heapsnap has been through all the state files: it then archives a process that has ended."""
    folder = os.fsdecode(proc.environment(proc.descendants(child.pid)[0])[b"HEAPSNAP_STATE"])
    assert "/temporary/" in folder
    eventually(Path(f"/proc/{child.pid}/root{folder}/archive").read_bytes)


@needs_namespaces
@pytest.mark.parametrize("before", ["", "unshare -rpf"], ids=["plain", "pid namespace"])
def test_living_children_stay_recorded(actor, inside, before):
    steps = f"hold=1 'system={actor} hold=20' pid await hold={100 * MIB} fork hold=300 kill=9"
    with started("sh", "-c", f"{before} {actor} {steps}; true", before=inside) as child:
        read_line(child)
        await_chores(child)
        same_user = ["nsenter", f"--target={child.pid}", "-U", "--preserve-credentials"] * ("unshare" in inside)
        run(*takewhile("unshare".__ne__, inside), *same_user, HEAPSNAP, "snapshot", child.pid, "-o", "now.hs")
        assert finish(child) == (0, "")
    now, profile = load("now.hs"), load("out.hs")
    assert held(now) == 1 and set(endings(now)) == {("running", 0)}
    assert held(profile) == 100 * MIB + 321 and endings(profile)[-1] == ("signalled", 9) and not notes(profile)


@needs_namespaces
def test_a_child_that_hides_its_mappings_or_whose_main_thread_ends_stays_recorded(actor, inside):
    steps = f"hold=1 guard thread 'system={actor} hold=20' pid await hold=300"
    with started("sh", "-c", f"{actor} {steps}; true", before=inside) as child:
        read_line(child)
        await_chores(child)
        assert finish(child) == (0, "")
    assert held(load("out.hs")) == 321


@needs_namespaces
def test_ignore_fn_is_answered(actor, inside):
    run(*inside, HEAPSNAP, "run", "-q", "--ignore-fn=hold", "sh", "-c", f"{actor} hold=5 branch=1; true")
    profile = load("out.hs")
    sizes = bytes_by_innermost(profile, profile.end.usage)
    assert (sizes["hold"], sizes["branch"]) == (0, 200) and not notes(profile)


@needs_namespaces
def test_recover_tells_the_living_from_the_dead(actor, inside):
    with started("-o", "job.hs", actor, "hold=1", "pid", "await", "hold=20", "pid", "await", before=inside) as child:
        pid = int(read_line(child))
        child.kill(), child.wait()
        assert "still running" in run(*inside, HEAPSNAP, "recover").stderr and held(load("job.hs")) == 1
        child.stdin.write(b"\n"), read_line(child)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: state_letter(pid) == "Z")
    assert "still running" not in run(*inside, HEAPSNAP, "recover").stderr
    assert held(load("job.hs")) == 21 and not os.path.exists("out.hs")


@needs_namespaces
def test_a_named_folder_is_used_even_if_it_is_small(actor, inside):
    script = "echo $HEAPSNAP_STATE"
    result = run(*inside, "HEAPSNAP_STATE_DIR=/dev/shm", HEAPSNAP, "run", "-q", "sh", "-c", script)
    assert result.stdout.startswith("/dev/shm/heapsnap-")


def test_a_named_folder_confines_recover(actor, tmp_path):
    os.mkdir("first"), os.mkdir("second")
    unnamed = ("env", "-u", "HEAPSNAP_STATE_DIR", f"TMPDIR={tmp_path}/first")
    with started(actor, "hold=1", "pid", "await", before=unnamed) as child:
        read_line(child)
        child.kill()
        finish(child)
    assert "nothing to recover" in heapsnap("recover", status=2, env={"HEAPSNAP_STATE_DIR": "second"}).stderr
    run(*unnamed, HEAPSNAP, "recover")


@pytest.mark.parametrize("levels", [0, 17])
def test_a_state_file_is_about_as_long_as_what_it_holds(actor, state, levels):
    with started(actor, f"branch={levels}", "pid", "await") as child:
        (status,) = (path.stat() for path in state.glob(f"*/*/{read_line(child)}-*"))
        assert status.st_size < 3 * 512 * status.st_blocks + (256 << 10)
        assert finish(child) == (0, "")


@needs_root
@pytest.mark.parametrize(
    "step", ["chroot=.", f"user={NOBODY}", f"forbid={TRUNCATE}"], ids=["chroot", "setuid", "seccomp"]
)
def test_the_state_of_a_confined_process_still_grows(actor, tmp_path, step):
    profile = record(tmp_path, "--holders=no", actor, "hold=1", step, "branch=15")
    assert bytes_by_innermost(profile, profile.end.usage)["branch"] == 100 << 15 and not notes(profile)


def test_rules_that_outlast_an_exec_do_not_kill_the_program(actor, tmp_path):
    profile = record(tmp_path, actor, "hold=1", f"forbid={TRUNCATE}", "exec", actor, "branch=15", "exit=3", status=3)
    assert held(profile) == 1 and "seccomp rules" in notes(profile)


@needs_root
def test_peak_rss_with_many_groups(actor, tmp_path):
    groups = range(1_000_000_000, 1_000_000_400)
    profile = record(tmp_path, "sh", "-c", f"{actor} hold={40 * MIB} free; true", extra_groups=groups)
    assert 39 * MIB < profile.processes[-1].peak_rss_bytes < 46 * MIB and profile.processes[-1].end.rss_bytes


def test_a_file_system_without_locks(actor, tmp_path):
    """Lustre may be mounted so. Here a filter gives each flock the same answer."""
    script = f"{actor} hold=1 'system={actor} hold=20' pid await hold=300; true"
    with started("sh", "-c", script, before=(actor, f"refuse={FLOCK}", "exec")) as child:
        read_line(child)
        assert "nothing to recover" in run(actor, f"refuse={FLOCK}", "exec", HEAPSNAP, "recover", status=2).stderr
        assert finish(child) == (0, "")
    assert held(load("out.hs")) == 321
