"""Real libraries and servers, against their own counters."""

import os
import re
import subprocess
import sys
import time

import pytest
from recording import functions, record
from support import HEAPSNAP, ROOT, compile_program, heapsnap, require, require_module, run

from heapsnap import load

PROGRAMS = ROOT / "tests/programs/allocators"
LIBRARIES = {"arrow": "pyarrow", "polars": "polars", "duckdb": "duckdb"}


def bytes_under(profile, function):
    usage = profile.snapshot("end").usage
    return sum(size_bytes for stack, size_bytes, _ in usage if function in functions(profile, stack))


def check_library(folder, library, *options, env=None):
    command = (*options, sys.executable, PROGRAMS / "libraries.py", library)
    own_bytes = int(heapsnap("run", "-q", "-o", folder / "out.hs", *command, env=env).stdout)
    assert own_bytes > 50_000_000
    # The libraries' counters leave out what describes their data.
    assert own_bytes <= bytes_under(load(folder / "out.hs"), "keep_results") < 1.04 * own_bytes


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_blocks_stand_on_the_python_line_that_asked(tmp_path, library):
    require_module(LIBRARIES[library])
    check_library(tmp_path, library)


@pytest.mark.parametrize("library", LIBRARIES)
def test_releases_of_a_year_before(tmp_path, library):
    folder = os.environ.get("HEAPSNAP_TEST_OLD_LIBRARIES") or pytest.skip("HEAPSNAP_TEST_OLD_LIBRARIES is not set")
    check_library(tmp_path, library, env={"PYTHONPATH": folder})


def test_arrows_jemalloc_with_native_frames(tmp_path):
    require_module("pyarrow")
    environment = {"ARROW_DEFAULT_MEMORY_POOL": "jemalloc"}
    check_library(tmp_path, "arrow", "--native", env=environment)


def test_redis_has_what_it_says_it_uses(tmp_path):
    socket = tmp_path / "socket"
    server = (require("redis-server"), "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", os.devnull)
    client = (require("redis-cli"), "-s", socket)
    load_test = (require("redis-benchmark"), "-s", socket, "-q", "-P", "50", "-c", "2", "-r", "100000", "-n", "100000")
    with subprocess.Popen([HEAPSNAP, "run", "-q", "-o", tmp_path / "out.hs", *server], cwd=tmp_path) as process:
        try:
            while not socket.exists() and process.poll() is None:
                time.sleep(0.01)
            # These sizes are jemalloc's own, so Redis counts little rounding.
            run(*load_test, "-d", "1000", "-t", "set,lpush,hset,zadd")
            run(*client, "del", "mylist")
            used_bytes = int(re.search(r"used_memory:(\d+)", run(*client, "info", "memory").stdout)[1])
        finally:
            run(*client, "shutdown", "nosave", status=None)
    profile = load(tmp_path / "out.hs")
    assert 0.95 * used_bytes < profile.snapshot("end").heap_bytes < 1.01 * used_bytes
    assert profile.snapshot("peak").heap_bytes > used_bytes + 95_000_000


BUSY_PLUGINS = """
import ctypes, heapsnap, shutil, sys
for number in range(25):
    plugin = ctypes.CDLL(shutil.copy(sys.argv[1], f"{sys.argv[1]}.{number}"))
    plugin.plugin_start()
    with heapsnap.trace() as tracer:
        plugin.plugin_keep()
        rows = tracer.snapshot().statistics("lineno")
    plugin.plugin_stop()
    print(max(row.size for row in rows) // 10000)
"""

LATE_PLUGIN = """
import ctypes, heapsnap, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
with heapsnap.trace() as tracer:
    plugin = ctypes.CDLL(sys.argv[1])
    plugin.plugin_keep_on_thread()
    row = max(tracer.snapshot().statistics("lineno"), key=lambda row: row.size)
print(row.size // 10000, row.traceback[-1].line)
"""


@pytest.fixture
def plugin(tmp_path):
    return compile_program(PROGRAMS / "plugin.c", tmp_path / "plugin.so", "-shared", "-fPIC", "-O1")


def test_the_api_patches_an_allocator_that_threads_are_running(plugin):
    assert run(sys.executable, "-c", BUSY_PLUGINS, plugin).stdout.split() == ["10"] * 25


@pytest.mark.parametrize("is_under_run", [False, True])
def test_the_api_sees_a_library_that_is_loaded_while_it_traces(tmp_path, plugin, is_under_run):
    outer = (HEAPSNAP, "run", "-q", "-o", tmp_path / "out.hs") if is_under_run else ()
    result = run(*outer, sys.executable, "-c", LATE_PLUGIN, plugin, env={"XDG_CACHE_HOME": tmp_path})
    assert result.stdout == "10 6\n"
    if is_under_run:
        profile = load(tmp_path / "out.hs")
        assert len(profile.processes) == 1
        assert 100_000 in [size_bytes // 10000 * 10000 for _, size_bytes, _ in profile.snapshot("end").usage]


TWO_CALLERS = """
import ctypes, sys, threading
plugin, is_inside, is_over = ctypes.CDLL(sys.argv[1]), threading.Lock(), threading.Lock()
give_back, keep_on_thread, wait = plugin.plugin_give_back, plugin.plugin_keep_on_thread, is_over.acquire
def stay_inside():
    give_back(); is_inside.release(); wait()
def alone():
    keep_on_thread()
def beside_another():
    keep_on_thread()
alone()
is_inside.acquire(), is_over.acquire()
threading.Thread(target=stay_inside, daemon=True).start()
is_inside.acquire()
beside_another()
"""


def test_a_pool_thread_borrows_no_line_while_two_are_inside_its_library(tmp_path, plugin):
    profile = record(tmp_path, sys.executable, "-c", TWO_CALLERS, plugin)
    sizes = [
        bytes_under(profile, name) // 100_000 for name in ("alone", "beside_another", "stay_inside", "plugin_keep")
    ]
    assert sizes == [1, 0, 0, 1]


def test_heap_limit_fails_a_test_that_takes_its_memory_in_arrow(tmp_path):
    require_module("pyarrow")
    (tmp_path / "test_it.py").write_text(
        "import pyarrow, pytest\npyarrow.repeat(1, 1)\n"
        "@pytest.mark.heap_limit('50 MB')\ndef test_large():\n    pyarrow.repeat(1.5, 10_000_000)\n"
        "@pytest.mark.heap_limit('50 MB')\ndef test_small():\n    pyarrow.repeat(1.5, 1_000_000)\n"
    )
    output = run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path, status=1).stdout
    assert "FAILED test_it.py::test_large" in output and "1 failed, 1 passed" in output
