"""Programs that run on another glibc than the system's. HEAPSNAP_TEST_GLIBCS has conda-forge's sysroots as glibcN.N."""

import os
from pathlib import Path

import pytest
from actors import actor_fixture, build_actor, endings, held, notes, state_fixture
from recording import build_core, bytes_by_innermost, record
from support import ROOT, compile_program, heapsnap, missing, run

from heapsnap import load
from heapsnap.run.launch import LIBRARY

FIXTURES = actor_fixture, state_fixture
SPAWNER = ROOT / "tests/programs/processes/spawner.c"


def flags_for(version):
    """For building with that glibc, and running on it."""
    root = Path(os.environ.get("HEAPSNAP_TEST_GLIBCS", ""), f"glibc{version}/x86_64-conda-linux-gnu/sysroot")
    if not root.exists():
        missing(f"glibc {version}")
    linking = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={root}/lib64"
    return f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64", linking


@pytest.fixture(scope="module")
def old_core(tmp_path_factory):
    """The core as a wheel for glibc 2.28 has it."""
    folder = tmp_path_factory.mktemp("old")
    # The system's libgcc wants a function of newer glibcs. It only matters for frames that the core cannot unwind.
    (stand_in := folder / "find_object.c").write_text("int _dl_find_object(void *address, void *found) { return -1; }")
    return build_core(folder / "libheapsnap.so", "-O1", *flags_for("2.28")[:-1], stand_in)


def test_the_core_works_on_the_oldest_glibc(old_core, tmp_path):
    actor = build_actor(tmp_path / "actor", *flags_for("2.28"))
    steps = ["hold=100", "branch=10", "fork", "hold=20", "exec", actor, "hold=3", "churn=2", "nap=20000", "kill=15"]
    profile = record(tmp_path, "--", "/usr/bin/env", actor, *steps, library=old_core, status=143)
    sizes = bytes_by_innermost(profile, profile.end.usage)
    assert (sizes["hold"], sizes["branch"]) == (123, 102_400) and not notes(profile)
    assert endings(profile) == [("exec", 0), ("exited", 143), ("exec", 0), ("signalled", 15)]


def test_posix_spawn_on_the_oldest_glibc_runs_no_script_without_an_interpreter(old_core, tmp_path):
    spawner = compile_program(SPAWNER, tmp_path / "spawner", "-DSPAWN=posix_spawn", *flags_for("2.28"))
    (script := tmp_path / "script").write_text("echo it ran\n")
    script.chmod(0o755)
    with open("output", "w") as output:
        profile = record(tmp_path, "/usr/bin/env", spawner, script, library=old_core, stdout=output)
    assert Path("output").read_text() == run(spawner, script).stdout == "Exec format error\n"
    assert profile.processes[-1].command[0] == str(spawner)


@pytest.mark.parametrize("before", [(), ("env",)])
def test_a_program_with_a_glibc_too_old_for_the_core_runs_unrecorded(tmp_path, before):
    if "GLIBC_2.34" not in run("objdump", "-T", LIBRARY).stdout:
        pytest.skip("this build of the core works on old glibcs")
    actor = build_actor(tmp_path / "actor", *flags_for("2.28"))
    said = heapsnap("run", "-q", *before, actor, "exit=3", status=3).stderr
    assert "brings a glibc of its own" in (notes(load("out.hs")) if before else said)


@pytest.mark.parametrize("function", ["pidfd_spawn", "pidfd_spawnp"])
def test_a_child_of_pidfd_spawn_with_its_own_environment_is_recorded(actor, tmp_path, function):
    spawner = compile_program(SPAWNER, tmp_path / "spawner", f"-DSPAWN={function}", *flags_for("2.39"))
    if run(spawner, actor).stdout:
        pytest.skip("this kernel has no clone3")
    assert held(record(tmp_path, spawner, actor, "hold=20")) == 20
