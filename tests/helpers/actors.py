"""Runs programs/processes/actor.c under heapsnap, step by step."""

import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
from recording import bytes_by_innermost
from support import HEAPSNAP, ROOT, compile_program

ACTOR = ROOT / "tests/programs/processes/actor.c"
PATIENCE_S = 30
NOBODY = 65534
BUMP_ALLOCATOR = """
#include <stddef.h>
static _Alignas(16) char arena[64 << 20]; static size_t used;
void *malloc(size_t size) { used += size + 15 & -16; return arena + used - (size + 15 & -16); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return malloc(size); }
void free(void *block) {}
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can do this")
needs_namespaces = pytest.mark.skipif(
    subprocess.run("unshare -rmpf --mount-proc true", shell=True, capture_output=True).returncode != 0,
    reason="namespaces are forbidden here",
)


def build_actor(output, *flags):
    return compile_program(ACTOR, output, "-fno-optimize-sibling-calls", "-fno-builtin", *flags)


@pytest.fixture(scope="session", name="actor")
def actor_fixture(tmp_path_factory):
    return build_actor(tmp_path_factory.mktemp("actor") / "actor")


@pytest.fixture(autouse=True, name="state")
def state_fixture(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in a folder of its own, and must leave no state behind."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("HEAPSNAP_STATE_DIR", str(folder))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert not os.listdir(folder)


@contextmanager
def started(*arguments, before=(), **options):
    """`heapsnap run -q`, in a process group of its own and with pipes."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*before, HEAPSNAP, "run", "-q", *map(str, arguments)]
    with subprocess.Popen(command, bufsize=0, process_group=0, **{**pipes, **options}) as child:
        try:
            yield child
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise


def read_line(child):
    assert select.select([child.stdout], [], [], PATIENCE_S)[0], "the program says nothing"
    return child.stdout.readline().decode().strip()


def finish(child):
    """The status, and the rest of the output. Nothing may be said on stderr."""
    output, errors = child.communicate(timeout=PATIENCE_S)
    assert not errors
    return child.returncode, output.decode()


def eventually(is_true):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := is_true()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def state_letter(pid):
    with suppress(OSError), open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[0]
    return "Z"


def held(profile, process=None):
    """The bytes of the step `hold` at the end."""
    return bytes_by_innermost(profile, (process or profile).end.usage)["hold"]


def endings(profile):
    return [(str(process.ending.kind), process.ending.code) for process in profile.processes]


def notes(profile):
    return "\n".join(profile.combined.notes)
