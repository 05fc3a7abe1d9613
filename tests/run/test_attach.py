"""`heapsnap attach` records a running process, and leaves it as it was."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from actors import (
    BUMP_ALLOCATOR,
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
from recording import bytes_by_innermost
from support import HEAPSNAP, ROOT, compile_program, heapsnap, require, run

from heapsnap import load
from heapsnap.collect import proc
from heapsnap.run.attach.ptrace import TracedThread

FIXTURES = actor_fixture, state_fixture
ATTACH_OFTEN = ROOT / "tests/helpers/attach_often.py"
MREMAP, REBOOT = 25, 169  # system calls
pytestmark = [
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="attaching needs x86-64"),
    pytest.mark.skipif(
        os.geteuid() != 0 and int(proc.read("/proc/sys/kernel/yama/ptrace_scope") or 0) > 0, reason="ptrace is guarded"
    ),
]
DIE_WITH_A_BORROWED_THREAD = """
import os, sys
from heapsnap.run.attach.safe_places import with_borrowed_thread
from heapsnap.run.attach.target import opened_target
def work(thread):
    thread.call(target.symbol("malloc_trim").address, 0)
    os._exit(0)
with opened_target(int(sys.argv[1])) as target:
    try:
        with_borrowed_thread(target, work)
    except ChildProcessError:
        sys.exit(0)
sys.exit("the tracer survived")
"""
BE_KILLED_WHILE_STOPPING_A_THREAD = """
import os, signal, sys, time
from heapsnap.run.attach.ptrace import TracedThread
from heapsnap.run.attach.safe_places import call_in_process
heapsnap, interrupt = os.getpid(), TracedThread.interrupt
def interrupt_and_kill(thread):
    interrupt(thread)
    os.killpg(heapsnap, signal.SIGKILL)
    while os.getppid() == heapsnap:
        time.sleep(0.001)
TracedThread.interrupt = interrupt_and_kill
call_in_process(int(sys.argv[1]), 0)
"""
SERVICE = """
import os, sys
print(os.getpid(), flush=True)
kept = []
for line in sys.stdin:
    kept.append(bytes(3_000_000))
    kept.extend([number + 0.5 for number in range(10_000)])
    print(len(kept), flush=True)
"""


@contextmanager
def running(*command, **options):
    """A program that prints a line once it is ready."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*map(str, command)], bufsize=0, process_group=0, **pipes, **options) as child:
        try:
            read_line(child)
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def attached(*arguments, end=signal.SIGINT):
    with subprocess.Popen([HEAPSNAP, "attach", *map(str, arguments)], stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "Recording process" in child.stderr.readline()
            yield child
        finally:
            child.send_signal(end)
            errors = child.communicate(timeout=60)[1]
    assert end == signal.SIGKILL or (child.returncode == 0 and "heapsnap:" not in errors), errors


def step(child):
    child.stdin.write(b"\n")
    return read_line(child)


@pytest.fixture(scope="module")
def restless(tmp_path_factory):
    source = ROOT / "tests/programs/processes/restless.c"
    return compile_program(source, tmp_path_factory.mktemp("restless") / "restless", "-ldl", "-fno-builtin")


def test_an_idle_program_is_recorded_again_and_again(actor):
    steps = [word for size in (20, 300, 4000) for word in ("pid", "await", f"hold={size}")]
    with running(actor, "hold=9000000", *steps, "branch=12", "pid", "await", "exit=3") as child:
        descriptors = os.listdir(f"/proc/{child.pid}/fd")
        with attached(child.pid, "-o", "first.hs"):
            step(child)
        step(child)
        with attached(child.pid, "-o", "second.hs"):
            step(child)
            heapsnap("snapshot", child.pid, "-o", "now.hs")
        assert os.listdir(f"/proc/{child.pid}/fd") == descriptors and not proc.maps_file(child.pid, ".state")
        assert finish(child) == (3, "")
    first, second, now = map(load, ("first.hs", "second.hs", "now.hs"))
    assert first.end.heap_bytes == held(first) == 20 and endings(first) == [("running", 0)]
    for profile in (second, now):
        assert bytes_by_innermost(profile, profile.end.usage) == {"hold": 4000, "branch": 409_600}
    (caveat,) = first.combined.caveats
    assert "began part-way" in str(caveat) and 9_000_000 < caveat.amount < 14_000_000


@pytest.mark.parametrize("where", ["nap=0", "handler", "thread"], ids=["main", "in a handler", "main thread gone"])
def test_the_recording_ends_with_the_process(actor, where):
    with running(actor, where, "pid", "await", "hold=20", "exit=3") as child, attached(child.pid) as attach:
        assert finish(child) == (3, "") and attach.wait(30) == 0
    profile = load("out.hs")
    assert held(profile) == 20 and endings(profile) == [("exited", 3)]


def test_a_python_service_gets_its_lines(python):
    with running(python, "-c", SERVICE) as child:
        for _ in range(2):
            with attached(child.pid, "-o", "service.hs"):
                step(child)
            profile = load("service.hs")
            by_line = {}
            for stack, size_bytes, _ in profile.end.usage:
                line = profile.stacks.traceback(stack)[-1].line
                by_line[line] = by_line.get(line, 0) + size_bytes
            assert 3_000_000 < by_line[6] < 3_001_000 and 240_000 <= by_line[7] < 600_000
            step(child)
        assert finish(child) == (0, "")


def test_holders_cover_the_objects_from_before():
    with running(sys.executable, "-c", SERVICE) as child:
        step(child)
        heapsnap("attach", child.pid, "--for=1ms")
        assert finish(child) == (0, "")
    rows = heapsnap("top", "--by=end", "--group-by=holder").stdout
    assert re.search(r"(2\.9|3\.\d) MiB .*kept.*\n.*before the recording", rows), rows


def test_a_built_in_allocator_is_patched(tmp_path):
    (source := tmp_path / "bump.c").write_text(BUMP_ALLOCATOR)
    with running(build_actor(tmp_path / "actor", source), "pid", "await", "hold=20", "pid", "await") as child:
        with attached(child.pid):
            step(child)
        assert finish(child) == (0, "")
    assert held(load("out.hs")) == 20


def test_children_that_are_there_and_that_come_later(actor):
    steps = ["fork", "pid", "await", "hold=20", "fork", "pid", "await", "hold=300", "pid", "await"]
    with running(actor, *steps) as child:
        with attached(child.pid, "--children"):
            grandchild = int(step(child))
            eventually(lambda: heapsnap("snapshot", child.pid, "-o", "now.hs") and len(load("now.hs").processes) == 3)
            step(child)
        assert finish(child) == (0, "")
    profile = load("out.hs")
    assert [held(profile, process) for process in profile.processes] == [0, 20, 300]
    assert [process.parent for process in profile.processes] == [None, 0, 1] and profile.processes[2].pid == grandchild


@pytest.mark.parametrize(
    ("threads", "times"), [*{"a": 2, "c": 5, "e": 10, "s": 10, "l": 10, "f": 10, "saclfe": 5}.items()]
)
def test_attaching_at_random_instants_disturbs_nothing(restless, threads, times):
    with running(restless, threads) as child:
        run(sys.executable, ATTACH_OFTEN, child.pid, times)
        assert finish(child) == (0, "")


@pytest.mark.parametrize("threads", ["c", "e"])
def test_killing_heapsnap_at_random_instants_disturbs_nothing(restless, threads, tmp_path):
    with running(restless, threads) as child:
        for _ in range(2):
            run(sys.executable, "-c", DIE_WITH_A_BORROWED_THREAD, child.pid)
            with running("env", f"HEAPSNAP_STATE_DIR={tmp_path}", sys.executable, ATTACH_OFTEN, child.pid, 10**6):
                time.sleep(random.uniform(0, 0.05))
            eventually(lambda: proc.status_fields(child.pid, b"TracerPid") == [b"0"])
        assert finish(child) == (0, "")


def test_killing_heapsnap_as_it_stops_a_thread_fails_no_system_call(restless):
    with running(restless, "e") as child:
        for _ in range(3):
            run(sys.executable, "-c", BE_KILLED_WHILE_STOPPING_A_THREAD, child.pid, status=-9, process_group=0)
        assert finish(child) == (0, "")


def test_the_recording_stops_when_heapsnap_is_killed(restless):
    def recovered_notes():
        heapsnap("recover", "-o", "early.hs")
        return notes(load("early.hs"))

    with running(restless, "sa") as child:
        with attached(child.pid, end=signal.SIGKILL):
            pass
        eventually(lambda: time.sleep(0.5) or "was killed or stopped" in recovered_notes())
        heapsnap("attach", child.pid, "--for=50ms", "-o", "again.hs")
        assert finish(child) == (0, "")
    heapsnap("recover")
    assert load("again.hs").combined.allocated.total_count


def test_state_that_cannot_grow_without_heapsnap_does_not_blame_the_disk(actor):
    with running(actor, "pid", "await", "branch=16", "pid", "await") as child:
        with attached(child.pid, end=signal.SIGKILL):
            pass
        step(child)
        assert finish(child) == (0, "")
    heapsnap("recover")
    assert "was killed or stopped" in notes(load("out.hs"))


@needs_root
@needs_namespaces
def test_from_the_host_into_a_container(actor, tmp_path):
    """It has its own processes, network, files and user, and sees nothing of heapsnap."""
    for path in filter(lambda word: word.startswith("/"), run("ldd", actor).stdout.split()):
        run("install", "-D", path, f"root{path}")
    run("install", "-D", actor, "root/app/actor")
    os.mkdir("root/proc")
    steps = [f"user={NOBODY}", "pid", "await", "hold=20", "branch=14", "pid", "await"]
    with running("unshare", "-mpfn", "--root=root", "--mount-proc", "/app/actor", *steps) as child:
        with attached(*proc.descendants(child.pid)):
            step(child)
        assert finish(child) == (0, "")
    profile = load("out.hs")
    assert bytes_by_innermost(profile, profile.end.usage) == {"hold": 20, "branch": 100 << 14}


def refusal(pid, **options):
    mappings = Path(f"/proc/{pid}/maps").read_text()
    (sentence,) = heapsnap("attach", pid, "--for=1ms", status=2, **options).stderr.splitlines()
    assert Path(f"/proc/{pid}/maps").read_text() == mappings
    return sentence


def test_refusals_leave_the_process_untouched(actor, tmp_path):
    assert "no process" in heapsnap("attach", 1 << 30, status=2).stderr
    with running(build_actor(tmp_path / "static", "-static"), "pid", "await") as child:
        assert "statically linked" in refusal(child.pid) and finish(child) == (0, "")
    with running(actor, "pid", "await") as child:
        debugger = TracedThread(child.pid)
        assert "detach that debugger" in refusal(child.pid)
        debugger.interrupt(), debugger.wait(), debugger.detach()
        assert finish(child) == (0, "")
    with started(actor, "pid", "await") as child:
        assert "heapsnap snapshot" in refusal(int(read_line(child))) and finish(child) == (0, "")


@needs_root
def test_another_users_process_needs_the_right_to_trace(actor):
    with running(actor, f"user={NOBODY}", "pid", "await") as child:
        result = run(require("setpriv"), "--bounding-set=-sys_ptrace", HEAPSNAP, "attach", child.pid, status=2)
        assert "belongs to another user" in result.stderr and finish(child) == (0, "")


@pytest.mark.parametrize("forbidden", [MREMAP, REBOOT])
def test_seccomp_rules_that_would_kill_are_respected(actor, forbidden):
    with running(actor, f"forbid={forbidden}", "pid", "await") as child:
        if forbidden == MREMAP:
            assert "seccomp rules" in refusal(child.pid)
        elif "only root on the host" in heapsnap("attach", child.pid, "--for=1ms", status=None).stderr:
            pytest.skip("this user cannot read seccomp rules")
        assert finish(child) == (0, "") and os.path.exists("out.hs") == (forbidden == REBOOT)
