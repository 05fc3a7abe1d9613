"""How each profiler records a program and reports on it."""

import sys
from dataclasses import replace
from pathlib import Path

from perf.benchmark import Command, Entry

HEAPSNAP = Path(sys.executable).with_name("heapsnap")
PYTHON = sys.executable
MEMRAY = [PYTHON, "-m", "memray"]


def bare(program: Command) -> Entry:
    return Entry("bare", program, is_rival=False)


def heapsnap(program: Command, *options: str) -> Entry:
    return Entry("heapsnap", [HEAPSNAP, "run", *options, *program], [HEAPSNAP, "print", "out.hs"], is_rival=False)


def with_cold_cache(entry: Entry) -> Entry:
    return replace(entry, environment={"XDG_CACHE_HOME": "{folder}/cache"})


def massif(program: Command, *options: str) -> Entry:
    record = ["valgrind", "--tool=massif", "--massif-out-file=massif.out", *options]
    return Entry("Massif", [*record, *program], ["ms_print", "massif.out"])


def heaptrack(program: Command) -> Entry:
    return Entry("heaptrack", ["heaptrack", "-o", "heaptrack", *program], ["heaptrack_print", "heaptrack.*"])


def jemalloc(program: Command, *, sampling: bool) -> Entry:
    """The allocator alone, or with its profiler taking one sample in 2^17 bytes."""
    # The loader only warns of a library that it cannot preload, so the shell checks that it did.
    script = 'export LD_PRELOAD=libjemalloc.so.2; grep -q libjemalloc /proc/self/maps && MALLOC_CONF=$0 exec "$@"'
    if not sampling:
        return Entry("bare on jemalloc", ["sh", "-c", script, "", *program], baseline="", is_rival=False)
    options = "prof:true,lg_prof_sample:17,prof_final:true"
    return Entry("jemalloc's profiler", ["sh", "-c", script, options, *program], baseline="bare on jemalloc")


def memray(script: Command, *, every_object: bool = True, aggregate: bool = True) -> Entry:
    name = "memray" + ", every object" * every_object + ", aggregated" * aggregate
    options = ["--trace-python-allocators"] * every_object + ["--aggregate"] * aggregate
    record: Command = [*MEMRAY, "run", "-q", "-o", "memray.bin", *options, *script]
    return Entry(name, record, [*MEMRAY, "summary", "memray.bin"], is_rival=every_object, needs="memray")


def fil(script: Command) -> Entry:
    """Fil sends Python's objects to malloc, and writes its report as part of the run."""
    return Entry("Fil", [PYTHON, "-m", "filprofiler", "--no-browser", "-o", ".", "run", *script], needs="filprofiler")


def tracemalloc(script: Command) -> Entry:
    """At its default of one frame, its cheapest. It sees no malloc, and gives no peak by line."""
    record = (
        "import runpy, sys, tracemalloc; del sys.argv[0]; tracemalloc.start(); kept = runpy.run_path(sys.argv[0]); "
        "snapshot = tracemalloc.take_snapshot(); tracemalloc.stop(); snapshot.dump('snapshot')"
    )
    report = "import tracemalloc; print(tracemalloc.Snapshot.load('snapshot').statistics('lineno')[:10])"
    return Entry("tracemalloc", [PYTHON, "-c", record, *script], [PYTHON, "-c", report])
