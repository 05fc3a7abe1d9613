"""`heapsnap run` stands between a caller and a program, and neither can tell."""

import os
import pty
import resource
import select
import signal
import subprocess
import sys

import pytest
from actors import (
    BUMP_ALLOCATOR,
    PATIENCE_S,
    actor_fixture,
    build_actor,
    endings,
    eventually,
    finish,
    held,
    needs_root,
    notes,
    read_line,
    started,
    state_fixture,
    state_letter,
)
from recording import record
from support import HEAPSNAP, compile_text, heapsnap, missing, require, run

from heapsnap import load

FIXTURES = actor_fixture, state_fixture


def one_sentence(result):
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("heapsnap: ")
    return result.stderr


def test_streams_arguments_and_status_pass_through():
    result = heapsnap(
        "run", "-q", "sh", "-c", 'cat; echo "$@" >&2; exit 42', "sh", "-o", "--help", input="a\n", status=42
    )
    assert (result.stdout, result.stderr) == ("a\n", "-o --help\n")


def test_the_program_inherits_signals_and_descriptors_as_it_would():
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.dup2(0, 7)

    for command in (["grep", "-E", "^(Sig[BI]|Umask)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        options = {"preexec_fn": prepare, "close_fds": False}
        assert heapsnap("run", "-q", *command, **options).stdout == run(*command, **options).stdout


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_stay_closed(actor, closing):
    script = "for n in 0 1 2; do test -e /proc/$$/fd/$n && open=$open$n; done; echo $open >seen"
    run("sh", "-c", f"{HEAPSNAP} run {actor} hold=5 exec sh -c '{script}; exit 3' {closing}", status=3)
    seen = open("seen").read()  # noqa: SIM115
    assert run("sh", "-c", f"sh -c '{script}' {closing}; cat seen").stdout == seen and held(load("out.hs")) == 5


def test_a_reader_sees_the_program_close_its_output(actor):
    reading, writing = os.pipe()
    with started(actor, "close=1", f"close={writing}", "await", pass_fds=[writing]) as child, open(reading) as other:
        os.close(writing)
        assert read_line(child) == "" and select.select([other], [], [], PATIENCE_S)[0] and child.poll() is None
        assert finish(child) == (0, "")


def test_names_of_profiles(actor):
    for size in (1, 2, 3):
        heapsnap("run", actor, f"hold={size}")
    assert [held(load(name)) for name in ("out.1.hs", "out.2.hs", "out.hs")] == [1, 2, 3]
    pid = heapsnap("run", "-o", "%p-%q{WHO}-%h-%%.hs", actor, "pid", env={"WHO": "me"}).stdout.strip()
    assert load(f"{pid}-me-{os.uname().nodename}-%.hs").processes[0].pid == int(pid)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("notes.txt", "not a heapsnap profile"), ("none/a.hs", "does not exist"), (".", "folder"), ("%q{NO}", "not set")],
)
def test_a_bad_destination_is_refused_before_the_start(actor, tmp_path, output, cause):
    (tmp_path / "notes.txt").write_text("mine")
    result = heapsnap("run", "-o", output, actor, "pid", status=2)
    assert cause in one_sentence(result) and not result.stdout and (tmp_path / "notes.txt").read_text() == "mine"


def test_programs_that_cannot_start(tmp_path):
    (tmp_path / "plain").write_text("")
    (tmp_path / "script").write_text("#!/no/such/shell\n")
    (tmp_path / "script").chmod(0o755)
    for name, status, cause in [
        ("no-such-program", 127, "on the PATH"),
        ("./none", 127, "does not exist"),
        ("./plain", 126, "not executable"),
        ("./script", 127, "interpreter"),
    ]:
        assert cause in one_sentence(heapsnap("run", name, status=status))
    assert not (tmp_path / "out.hs").exists()


def foreign_program(kind, folder):
    """One that exits with 5."""
    source, text = folder / "foreign.c", "int main(void) { return 5; }"
    if kind == "glibc":
        source.write_text(text)
        run(require("musl-gcc"), source, "-o", folder / "foreign")
        return folder / "foreign"
    if kind == "32 bits":
        if os.uname().machine != "x86_64":
            pytest.skip("the program is for x86")
        if not os.path.exists("/lib/ld-linux.so.2"):
            missing("libc6-i386")
        text = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(5)); }'
        return compile_text(text, source, "-m32", "-nostdlib", "-pie", "-fPIE")
    program = compile_text(text, source, *{"static": ["-static"], "sanitizer": ["-fsanitize=address"]}.get(kind, []))
    if kind == "setuid":
        os.chown(program, 65534, -1)
        program.chmod(0o4755)
    return program


@pytest.mark.parametrize("kind", ["static", "glibc", "32 bits", "sanitizer", pytest.param("setuid", marks=needs_root)])
def test_an_untraceable_program_runs_and_is_named(kind, tmp_path):
    program = foreign_program(kind, tmp_path)
    assert kind in one_sentence(heapsnap("run", program, status=5)) and not os.path.exists("out.hs")
    for child in (["sh", "-c", "./foreign"], ["env", f"PATH=/none:{tmp_path}", "foreign"]):
        assert not heapsnap("run", "-q", "-o", "child.hs", *child, status=5).stderr
        assert kind in notes(load("child.hs"))


@pytest.mark.parametrize("flags", [[], ["-static-libasan"]], ids=["shared", "static"])
def test_address_sanitizer_still_passes_and_fails_programs(tmp_path, flags):
    text = """#include <stdlib.h>
    int main(int count, char **words) { volatile char *byte = malloc(1); byte[count - 1] = 0; free((char *)byte); }"""
    program = compile_text(text, tmp_path / "overflow.c", "-fsanitize=address", *flags)
    heapsnap("run", program)
    assert "heap-buffer-overflow" in heapsnap("run", program, "once", status=1).stderr


def test_an_executables_own_malloc_is_counted(tmp_path):
    (tmp_path / "bump.c").write_text(BUMP_ALLOCATOR)
    profile = record(tmp_path, build_actor(tmp_path / "actor", "bump.c"), "hold=30000000")
    assert 30e6 <= profile.peak.heap_bytes == profile.peak.usage.total_bytes < 30.1e6 and not notes(profile)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN + 1])
def test_a_signal_reaches_the_program_once(actor, number):
    last = signal.SIGRTMIN + 2  # heapsnap passes on lower numbers first
    with started(actor, f"catch={number}", f"catch={last}", "hold=5", "pid", "await") as child:
        pid = int(read_line(child))
        for send, target in [(os.kill, child.pid), (os.killpg, child.pid), (os.kill, pid), (os.kill, child.pid)]:
            send(target, number)
            assert read_line(child) == f"signal {number}"
            os.kill(child.pid, last)
            assert read_line(child) == f"signal {last}"
        assert finish(child) == (0, "")
    assert held(load("out.hs")) == 5


def test_timeout_ends_the_program_and_the_profile_is_written(actor):
    with started(actor, "hold=5", "pid", "await", before=["timeout", "--preserve-status", "100"]) as child:
        read_line(child)
        child.send_signal(signal.SIGALRM)  # its time is up
        assert child.wait(PATIENCE_S) == 128 + signal.SIGTERM
    profile = load("out.hs")
    assert endings(profile) == [("signalled", 15)] and held(profile) == 5


class Terminal:
    def __init__(self, file):
        self.file, self.seen = file, ""

    def type_and_await(self, keys, text):
        """What was shown before the text."""
        os.write(self.file, keys.encode())
        while text not in self.seen:
            assert select.select([self.file], [], [], PATIENCE_S)[0], self.seen
            self.seen += os.read(self.file, 4096).decode(errors="replace")
        before, _, self.seen = self.seen.partition(text)
        return before


def test_ctrl_c_and_ctrl_z_in_a_shell(actor):
    master, slave = pty.openpty()
    shell = [require("setsid"), "--ctty", "bash", "--norc", "--noediting", "+o", "history", "-i"]
    with subprocess.Popen(shell, stdin=slave, stdout=slave, stderr=slave, env={**os.environ, "PS1": "ready:"}) as child:
        terminal = Terminal(master)
        try:
            terminal.type_and_await("stty -echo; echo $((6 * 7))\n", "42\r\nready:")
            pid = int(terminal.type_and_await(f"{HEAPSNAP} run {actor} catch=2 hold=5 pid await pid await\n", "\n"))
            for _ in range(2):
                terminal.type_and_await("\x1a", "Stopped")
                assert state_letter(pid) == "T"
                terminal.type_and_await("fg\n", "ready:")
                eventually(lambda: state_letter(pid) != "T")
            terminal.type_and_await("\x03", "signal 2")
            assert "signal" not in terminal.type_and_await("\n", str(pid))
            assert "signal 2" not in terminal.type_and_await("\n", "Saved as out.hs")
            terminal.type_and_await("", "ready:")
            terminal.type_and_await(f"{HEAPSNAP} run -q -o ended.hs {actor} hold=7 pid await\n", "\n")
            terminal.type_and_await("\x03", "ready:")
            terminal.type_and_await("echo status $?\n", "status 130")
        finally:
            os.close(master), os.close(slave), child.kill()
    assert (held(load("out.hs")), held(load("ended.hs"))) == (5, 7)


def test_a_failure_in_the_chores_costs_nothing(actor):
    code = """from heapsnap.collect.collector import Collector
def fail(self, name, state, finish=Collector._finish):
    if __import__("threading").current_thread().daemon:
        print("failing", file=__import__("sys").stderr, flush=True)
        raise RuntimeError
    finish(self, name, state)
Collector._finish = fail
import heapsnap.cli; heapsnap.cli.main()"""
    command = [sys.executable, "-c", code, "run", "-q", actor, "hold=1", "exec", actor, "hold=20", "await"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=subprocess.STDOUT) as child:
        assert read_line(child) == "failing"
        status, output = finish(child)
    assert status == 0 and "met RuntimeError() and started over" in output
    assert held(load("out.hs")) == 21


@pytest.mark.parametrize(
    ("limit", "value"), [("NOFILE", 16), ("AS", 300 << 20), ("FSIZE", 4 << 20), ("STACK", 1 << 20)]
)
def test_heapsnap_itself_works_under_a_limit(actor, tmp_path, limit, value):
    def prepare():
        resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (value, value))

    assert held(record(tmp_path, actor, "hold=1", "fork", "hold=20", preexec_fn=prepare)) == 21
