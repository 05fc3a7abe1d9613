"""`heapsnap run --tracer=tracemalloc`: against the default engine, and where the core cannot read the interpreter."""

import os
import sys
import threading

import pytest
from python_runs import (
    PROGRAMS,
    SCENES,
    by_line,
    line_of,
    names,
    record_source,
    stack_with,
    under,
)
from recording import record
from support import compile_program, heapsnap, require_module, require_python, run

from heapsnap import load

PORTABLE = "--tracer=tracemalloc"
# tracemalloc leaves objects in CPython's free lists, where they still count.
TOLERANCE_SHARE, TOLERANCE_BYTES = 0.01, 4096


@pytest.fixture(params=["known", "free-threaded"])
def either_python(request):
    return require_python("3.13") if request.param == "known" else require_python("3.14t")


def test_the_engines_agree_on_each_line(python, tmp_path):
    exact, sampled = record(tmp_path, python, SCENES), record(tmp_path, PORTABLE, python, SCENES)
    ours, theirs = by_line(exact, exact.end.usage), by_line(sampled, sampled.end.usage)
    for tag, size_bytes in (("malloc", 107_000), ("malloc in a thread", 109_000)):
        ours[line_of(tag)] -= size_bytes
        assert "ffi_call" in names(stack_with(sampled, sampled.end.usage, size_bytes, 0))
    assert ours.total() > 2_000_000
    for line in ours | theirs:
        assert theirs[line] == pytest.approx(ours[line], rel=TOLERANCE_SHARE, abs=TOLERANCE_BYTES), line
    for size_bytes in (101_000, 102_000, 111_000, 115_000):
        assert stack_with(sampled, sampled.end.usage, size_bytes) == stack_with(exact, exact.end.usage, size_bytes)
    assert under(sampled, sampled.end.usage, "<interpreter>") < 150_000  # tracemalloc's tables are left out
    assert (exact.processes[0].peak_is_sampled, sampled.processes[0].peak_is_sampled) == (False, True)


def test_a_free_threaded_build_gets_python_lines_and_native_blocks(tmp_path):
    library = compile_program(PROGRAMS / "library.c", tmp_path / "lib.so", "-shared", "-fPIC")
    python = require_python("3.14t")
    summary = heapsnap("run", PORTABLE, python, SCENES, cwd=tmp_path).stderr
    profile = load(tmp_path / "out.hs")
    assert "sampled" in summary and "cannot read" not in summary
    assert names(stack_with(profile, profile.end.usage, 111_000)) == ["<module>", "main", *["recurse"] * 51, "take"]
    profile = record(tmp_path, PORTABLE, python, PROGRAMS / "mixed.py", library)
    assert names(stack_with(profile, profile.end.usage, 201_000))[-2:] == ["native_leaf", "inner_leaf"]


SEES = """
import os, sys, threading
print(sys.argv, sys.orig_argv, sys.path, sys.flags, sorted(globals()), __spec__ and __spec__.name)
print(sys._getframe().f_back is None, "sitecustomize" in sys.modules, len(os.listdir("/proc/self/task")))
size = 500_000
kept = b"x" * size
"""


@pytest.mark.parametrize("words", [["app.py"], ["-I", "app.py"], ["-S", "-m", "app"], ["-Xdev", "-c", SEES]], ids=len)
def test_the_program_starts_as_it_does_alone(words, tmp_path):
    (tmp_path / "app.py").write_text(SEES)
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    command = ("env", f"PYTHONPATH={tmp_path}", require_python("3.13"), *words, "a")
    alone, traced = run(*command, cwd=tmp_path), heapsnap("run", "-q", PORTABLE, *command, cwd=tmp_path)
    assert (traced.stdout, traced.stderr) == (alone.stdout, alone.stderr)
    profile = load(tmp_path / "out.hs")
    assert stack_with(profile, profile.end.usage, 500_000, 2000)[-1].line == 6


ARRAYS = """
import ctypes, numpy
def array():
    return numpy.empty(5_000_000)
def spike():
    return len(bytearray(40_000_000))
for _ in range(20):
    made = array()
    del made
    spike()
libc = ctypes.CDLL(None)
libc.malloc(39_000_000)
"""


def test_a_block_counts_once_and_leaves_when_it_is_freed(tmp_path):
    require_module("numpy")
    profile = record_source(tmp_path, sys.executable, ARRAYS, PORTABLE, "--depth=1")
    rest_bytes = profile.end.heap_bytes - 39_000_000
    assert 0 < rest_bytes < 15_000_000
    assert profile.peak.heap_bytes - rest_bytes == pytest.approx(40_000_000, abs=1_000_000)


SPIKE = """
import threading, time
def spike():
    held = [bytes(1000) for _ in range(20_000)]
    for _ in range({rounds}):
        sum([bytes(10)[0] for _ in range(5000)])
{start}
"""


@pytest.mark.parametrize(
    ("start", "rounds"), [("spike()", 0), ("t = threading.Thread(target=spike); t.start(); t.join()", 30)]
)
def test_the_peak_is_found_in_any_thread(either_python, start, rounds, tmp_path):
    profile = record_source(tmp_path, either_python, SPIKE.format(start=start, rounds=rounds), PORTABLE)
    assert by_line(profile, profile.peak.usage, tmp_path / "app.py")[4] == pytest.approx(20_800_000, rel=0.12)
    assert by_line(profile, profile.end.usage, tmp_path / "app.py")[4] < 10_000


FAMILY = """
import os, sys, threading
def take(size):
    return b"x" * size
def parent():
    return take(3_000_000)
def child():
    return take(50_000)
def before_exec():
    return take(40_000)
kept = [parent()]
thread = threading.Thread(target=lambda: [take(100_000) for _ in range(50)])
thread.start()
thread.join()
if not os.fork():
    kept.append(child())
    os._exit(0)
os.wait()
kept.append(before_exec())
os.execv("/bin/true", ["true"])
"""


def test_a_child_starts_empty_and_abrupt_endings_get_a_last_look(either_python, tmp_path):
    profile = record_source(tmp_path, either_python, FAMILY, PORTABLE)
    found = [
        [under(profile, process.end.usage, name, "take") // 10_000 for name in ("parent", "child", "before_exec")]
        for process in profile.processes
    ]
    assert found == [[300, 0, 4], [0, 5, 0], [0, 0, 0]]


def test_a_killed_program_keeps_its_last_look(tmp_path):
    source = "import os\ndef take(size):\n    return bytearray(size)\nkept = take(9_000_000)\nos.kill(os.getpid(), 9)"
    profile = record_source(tmp_path, require_python("3.12"), source, PORTABLE, status=-9)
    assert under(profile, profile.end.usage, "take") // 1000 == 9000


STOPS = """
import tracemalloc
tracemalloc.stop()
bytearray(99_000)
def take(size):
    return bytes(size)
kept = take(700_000)
"""


def test_a_program_that_stops_tracemalloc_is_noted_and_traced_on(tmp_path):
    profile = record_source(tmp_path, require_python("3.14"), STOPS, PORTABLE)
    assert under(profile, profile.end.usage, "take") // 1000 == 700
    assert "stopped or cleared tracemalloc" in " ".join(profile.processes[0].notes)


NEWER_SYNTAX = """
type Size = int
class Store[T]:
    # A comment, and a string that looks like code.
    text = '''
def decoy():
'''
    def fill(self, size):
        async def local():
            self.kept = bytes(
size)
        try:
            local().send(None)
        except StopIteration, KeyError:
            print(t"{size}")
store = Store()
store.fill(800_000)
"""


def test_functions_are_named_in_files_whose_syntax_is_newer_than_heapsnap_s(tmp_path):
    profile = record_source(tmp_path, require_python("3.14"), NEWER_SYNTAX, PORTABLE)
    expected = ["<module>", "Store.fill", "Store.fill.<locals>.local"]
    assert names(stack_with(profile, profile.end.usage, 800_000)) == expected


def test_a_script_in_a_pipe_is_not_read_again(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=["size = 600_000\nkept = bytes(size)"], daemon=True)
    writer.start()
    profile = record(tmp_path, PORTABLE, require_python("3.13"), pipe, timeout=30)
    assert by_line(profile, profile.end.usage, pipe)[2] // 10_000 == 60
