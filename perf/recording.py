"""The benchmarks of `heapsnap run`: headline workloads, sampling, programs that it was not tuned to, and operations."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import log2

from perf import build
from perf import profilers as by
from perf.benchmark import SIZES, Benchmark, Command, Entry
from perf.build import PROGRAMS, compiled


def sqlite() -> Command:
    return ["sqlite3", ":memory:", ".parameter set @rows 250000", f".read '{PROGRAMS}/rows.sql'"]


def native(program: Command, *options: str) -> list[Entry]:
    return [by.bare(program), by.heapsnap(program, *options), by.heaptrack(program), by.massif(program, *options)]


def python(name: str) -> list[Entry]:
    script = [PROGRAMS / name]
    return [
        by.bare([by.PYTHON, *script]),
        by.heapsnap([by.PYTHON, *script]),
        by.memray(script, every_object=False, aggregate=False),
        by.memray(script, aggregate=False),
        by.memray(script),
        by.fil(script),
        by.tracemalloc(script),
    ]


def free_threaded() -> list[Entry]:
    program: Command = ["python3.14t", PROGRAMS / "free_threads.py"]
    return [by.bare(program), by.heapsnap(program)]


def sampled(program: Command) -> list[Entry]:
    return [
        by.bare(program),
        replace(by.heapsnap(program, "--sample=128K"), report=()),
        by.jemalloc(program, sampling=False),
        by.jemalloc(program, sampling=True),
    ]


HEADLINE = [
    Benchmark("headline/stacks", lambda: native([compiled("stacks.c")], "--time-unit=B", "--depth=100"), None, 1 / 3),
    Benchmark("headline/churn", lambda: native([compiled("churn.c")]), 2.0, 1 / 8),
    Benchmark("headline/threads", lambda: native([compiled("churn.c"), "5000000", "4"]), 2.2, 1 / 8),
    Benchmark("headline/containers", lambda: native([compiled("containers.cpp")]), 1.3, 1 / 6),
    Benchmark("headline/sqlite", lambda: native(sqlite()), 1.1, 1 / 8),
    Benchmark("headline/compute", lambda: native([compiled("compute.c")]), seconds_limit=0.1),
    Benchmark("headline/python-objects", lambda: python("objects.py"), 1.3, 1 / 10),
    Benchmark("headline/python-handlers", lambda: python("handlers.py"), 1.3, 1 / 10),
    Benchmark("headline/python-pandas", lambda: python("dataframes.py"), 1.35, 1 / 10),
    Benchmark("headline/python-free-threads", free_threaded, 1.5),
    Benchmark("headline/python-calls", lambda: python("calls.py"), 1.06),
]
SAMPLING = [
    Benchmark("sampling/containers", lambda: sampled([compiled("containers.cpp")])),
    Benchmark("sampling/sqlite", lambda: sampled(sqlite())),
    Benchmark("sampling/python-objects", lambda: sampled([by.PYTHON, PROGRAMS / "objects.py"])),
    Benchmark("sampling/python-pandas", lambda: sampled([by.PYTHON, PROGRAMS / "dataframes.py"])),
]


def beside_heaptrack(*program: object, cold: bool = False) -> list[Entry]:
    words = [str(word) for word in program]
    return [by.bare(words), by.with_cold_cache(by.heapsnap(words)) if cold else by.heapsnap(words), by.heaptrack(words)]


def beside_memray(name: str, size: int) -> list[Entry]:
    script: Command = [PROGRAMS / name, str(size)]
    return [by.bare([by.PYTHON, *script]), by.heapsnap([by.PYTHON, *script]), by.memray(script)]


def redis() -> list[Entry]:
    driver: Command = [by.PYTHON, PROGRAMS / "redis_load.py"]
    # heaptrack sees none of jemalloc's blocks here, so its time is not the one to beat.
    return [replace(entry, run=[*driver, *entry.run], is_rival=False) for entry in beside_heaptrack("redis-server")]


ALLOCATORS = [
    Benchmark("allocators/pandas-arrow", lambda: beside_memray("arrow_strings.py", 3_000_000), 1.2),
    Benchmark("allocators/polars", lambda: beside_memray("polars_queries.py", 3_000_000), 1.2),
    Benchmark("allocators/redis", redis, 1.2),
]


def short_processes(count: int) -> list[Entry]:
    """heaptrack does not follow children, and Massif takes half a second for each."""
    program = ["sh", "-c", f"for i in $(seq {count}); do /bin/true; done"]
    return [by.bare(program), by.heapsnap(program), replace(by.massif(program, "--trace-children=yes"), report=())]


def stack_levels(count: int) -> str:
    return str(round(log2(count)))


# Each program's usual size, and its entries at a size.
UNTUNED: dict[str, tuple[int, Callable[[int], list[Entry]]]] = {
    "g++": (10, lambda n: beside_heaptrack(*build.compiler_job(n))),
    "git": (1000, lambda n: beside_heaptrack("git", "-C", build.git_history(n), "log", "--stat")),
    "perl": (100_000, lambda n: beside_heaptrack("perl", PROGRAMS / "words.pl", n)),
    "rust": (200_000, lambda n: beside_heaptrack(compiled("index.rs"), n)),
    "scikit-learn": (3000, lambda n: beside_memray("forest.py", n)),
    "asyncio": (3000, lambda n: beside_memray("service.py", n)),
    "parser": (300, lambda n: beside_heaptrack(compiled("parser.c"), n)),
    "64-threads": (1_000_000, lambda n: beside_heaptrack(compiled("churn.c"), n, 64)),
    "live-blocks": (2_000_000, lambda n: beside_heaptrack(compiled("list.c"), n)),
    "stacks": (2**18, lambda n: beside_heaptrack(compiled("stacks.c"), stack_levels(n))),
    "deep-stacks": (50_000, lambda n: beside_heaptrack(compiled("tangle.c"), n)),
    "debug-tenth": (11, lambda n: beside_heaptrack(build.with_debug_information(n, idle_share=0.9), cold=True)),
    "debug-all": (11, lambda n: beside_heaptrack(build.with_debug_information(n, idle_share=0), cold=True)),
    "cold-cache": (40_000, lambda n: beside_heaptrack(compiled("containers.cpp"), n, cold=True)),
}
OPERATIONS = ("malloc-free", "realloc", "new-delete", "unwind-5", "unwind-30", "unwind-100")


def operation(name: str) -> list[Entry]:
    return [replace(entry, report=()) for entry in beside_heaptrack(compiled("micro.cpp"), name)]


def benchmarks() -> Iterator[Benchmark]:
    yield from HEADLINE
    yield from SAMPLING
    yield from ALLOCATORS
    for name in OPERATIONS:
        yield Benchmark(f"micro/{name}", partial(operation, name))
    for name, (usual, entries) in UNTUNED.items():
        for size, scale in SIZES.items():
            yield Benchmark(f"untuned/{name}/{size}", partial(entries, round(usual * scale)))
    yield Benchmark("untuned/processes/small", partial(short_processes, 20))
    yield Benchmark("untuned/processes/usual", lambda: short_processes(2000)[:2], seconds_limit=2)
