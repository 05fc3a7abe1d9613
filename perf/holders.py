"""The benchmarks of the scan for holders. Each tool's time counts from the same run without its scan."""

from dataclasses import replace

from perf import profilers as by
from perf.benchmark import Benchmark, Command, Entry
from perf.build import PROGRAMS, compiled

_WITHOUT = "heapsnap --holders=no"


def with_and_without(program: Command) -> list[Entry]:
    return [
        replace(by.heapsnap(program, "--holders=no"), name=_WITHOUT, report=(), baseline=""),
        replace(by.heapsnap(program), report=(), baseline=_WITHOUT),
    ]


def beside_guppy(count: int) -> list[Entry]:
    program: Command = [by.PYTHON, PROGRAMS / "heap_graph.py", str(count)]
    return [by.bare(program), *with_and_without(program), Entry("guppy3", [*program, "guppy"], needs="guppy")]


def beside_leaksanitizer(count: int) -> list[Entry]:
    program: Command = [compiled("heap_graph.c"), str(count)]
    # The loader only warns of a library that it cannot preload, so the shell checks that it did.
    script = 'export LD_PRELOAD=liblsan.so.0 LSAN_OPTIONS=detect_leaks=$0; grep -q liblsan /proc/self/maps && exec "$@"'
    idle = Entry("LeakSanitizer, no check", ["sh", "-c", script, "0", *program], baseline="", is_rival=False)
    checking = Entry("LeakSanitizer", ["sh", "-c", script, "1", *program], baseline=idle.name)
    return [*with_and_without(program), idle, checking]


BENCHMARKS = [
    Benchmark("holders/python-objects", lambda: beside_guppy(5_000_000), added_limit=1 / 10, seconds_limit=1),
    Benchmark("holders/native-blocks", lambda: beside_leaksanitizer(1_000_000), seconds_limit=0.1),
    Benchmark("holders/pandas", lambda: with_and_without([by.PYTHON, "-c", "import pandas"]), seconds_limit=0.03),
    Benchmark("holders/small-program", lambda: with_and_without(["ls", "/"]), seconds_limit=0.01),
]
