"""The benchmarks of the other commands, the API and the pytest plugin."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path

from heapsnap import load
from perf import profilers as by
from perf.benchmark import SIZES, Benchmark, Command, Entry
from perf.build import BUILD, PROGRAMS, compiled, execute
from perf.profilers import HEAPSNAP, PYTHON
from perf.recording import stack_levels

HEAPTRACK_PRINT = ["heaptrack_print", "{heaptrack}"]
QUIET_HEAPTRACK_PRINT = [*HEAPTRACK_PRINT, "-p0", "-a0", "-T0"]
# heapsnap's arguments, its limit in seconds at the usual size, and the nearest thing that a peer has.
COMMANDS: dict[str, tuple[list[str], float, list[str]]] = {
    "print": (["print", "{hs}"], 0.25, ["ms_print", "{massif}"]),
    "print-classic": (["print", "--classic", "{massif}"], 2, ["ms_print", "{massif}"]),
    "top": (["top", "{hs}"], 0.25, HEAPTRACK_PRINT),
    "diff": (["diff", "{hs}", "{hs}"], 2, [*HEAPTRACK_PRINT, "--diff", "{heaptrack}"]),
    "check": (["check", "{hs}", "--max-peak=1T"], 2, QUIET_HEAPTRACK_PRINT),
    "plot": (["plot", "{hs}", "-o", "heap.png"], 2, []),
    "html": (["html", "{hs}", "-o", "report.html"], 2, []),
    "folded": (["export", "--format=folded", "{hs}"], 2, [*QUIET_HEAPTRACK_PRINT, "-F", "/dev/stdout"]),
    "massif": (["export", "--format=massif", "{hs}"], 2, [*QUIET_HEAPTRACK_PRINT, "-M", "/dev/stdout"]),
    "pprof": (["export", "--format=pprof", "{hs}", "-o", "heap.pb.gz"], 2, []),
    "speedscope": (["export", "--format=speedscope", "{hs}", "-o", "heap.json"], 2, []),
    "json": (["export", "--format=json", "{hs}", "-o", "heap.json"], 2, []),
}


def _empty_folder(name: str) -> Path:
    shutil.rmtree(folder := BUILD / name, ignore_errors=True)
    folder.mkdir()
    return folder


@cache
def recordings(stacks: int) -> dict[str, Path]:
    """The same run as each profiler records it."""
    folder = _empty_folder(f"recordings-{stacks}")
    program: Command = [compiled("stacks.c"), stack_levels(stacks)]
    for entry in by.heapsnap(program), by.heaptrack(program), by.massif(program, "--time-unit=B", "--threshold=0.01"):
        with suppress(FileNotFoundError):  # its rows will say that it is not installed
            execute(entry.run, folder)
    heaptrack = next(folder.glob("heaptrack.*"), folder)
    return {"hs": folder / "out.hs", "massif": folder / "massif.out", "heaptrack": heaptrack}


def ours(command: Command) -> Entry:
    return Entry("heapsnap", command, is_rival=False)


def command(arguments: list[str], peer: list[str], stacks: int) -> list[Entry]:
    def filled(words: list[str]) -> list[str]:
        return [word.format_map(recordings(stacks)) for word in words]

    return [ours([HEAPSNAP, *filled(arguments)]), *([Entry(peer[0], filled(peer))] if peer else [])]


def merge(count: int, program: Callable[[], Command]) -> list[Entry]:
    folder = _empty_folder("ranks")
    execute(by.heapsnap(program()).run, folder)
    profile = load(folder / "out.hs")
    copies = [folder / f"{rank}.hs" for rank in range(count)]
    for rank, path in enumerate(copies):
        replace(profile, processes=(replace(profile.processes[0], pid=rank + 1, rank=rank),)).save(path)
    return [ours([HEAPSNAP, "merge", *copies, "-o", "all.hs"])]


def snapshot(stacks: int) -> list[Entry]:
    return [ours([PYTHON, PROGRAMS / "outside.py", HEAPSNAP, compiled("stacks.c"), stack_levels(stacks)])]


def api(case: str, peers: tuple[str, ...], size: int = 0) -> list[Entry]:
    def run(tool: str) -> Command:
        return [PYTHON, PROGRAMS / "api.py", case, tool, str(size)]

    return [ours(run("heapsnap")), *(Entry(peer, run(peer), is_rival=peer != "bare") for peer in peers)]


def plugin(tests: int, *, used: bool) -> list[Entry]:
    def entry(name: str, *options: str, needs: str = "") -> Entry:
        run: Command = [PYTHON, "-m", "pytest", "-qq", "-c/dev/null", "-pno:cacheprovider", *options, suite]
        environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TESTS": str(tests)}
        return Entry(name, run, is_rival=bool(needs), environment=environment, needs=needs)

    suite = PROGRAMS / "suite.py"
    names = [point.name for point in entry_points(group="pytest11") if point.module.startswith("heapsnap")]
    return [
        entry("bare"),
        entry("heapsnap", *(f"-p{name}" for name in names), "--heapsnap" if used else "-qq"),
        entry("pytest-memray", "-pmemray", "--memray" if used else "-qq", needs="pytest_memray"),
    ]


def benchmarks() -> Iterator[Benchmark]:
    for size, scale in SIZES.items():
        usual = 1 if size == "usual" else None  # only the usual size has limits
        for name, (arguments, limit_s, peer) in COMMANDS.items():
            prepare = partial(command, arguments, peer, round(2**18 * scale))
            yield Benchmark(f"commands/{name}/{size}", prepare, seconds_limit=usual and limit_s)
        prepare = partial(merge, round(1000 * scale), lambda: [compiled("stacks.c"), stack_levels(256)])
        yield Benchmark(f"commands/merge/{size}", prepare, seconds_limit=usual and 10)
        yield Benchmark(f"commands/snapshot/{size}", partial(snapshot, round(2**17 * scale)), seconds_limit=usual)
    prepare = partial(merge, 1000, lambda: [PYTHON, PROGRAMS / "dataframes.py"])
    yield Benchmark("commands/merge/pandas", prepare, seconds_limit=10)
    yield Benchmark("commands/events", lambda: [ours([HEAPSNAP, "events"])])
    yield Benchmark("commands/help", lambda: [ours([HEAPSNAP, "--help"]), Entry("memray", [*by.MEMRAY, "--help"])])
    yield Benchmark("api/import", partial(api, "import", ("tracemalloc", "memray")), seconds_limit=0.02)
    yield Benchmark("api/start-stop", partial(api, "start-stop", ("tracemalloc", "memray")), seconds_limit=0.005)
    for size, scale in SIZES.items():
        count, limit = round(100_000 * scale), 0.01 if size == "usual" else None
        yield Benchmark(f"api/snapshot/{size}", partial(api, "snapshot", ("tracemalloc",), count), seconds_limit=limit)
        yield Benchmark(f"api/compare/{size}", partial(api, "compare", ("tracemalloc",), count))
        yield Benchmark(f"api/trace/{size}", partial(api, "trace", ("bare", "tracemalloc", "memray"), count))
        yield Benchmark(f"api/counters/{size}", partial(api, "counters", ("bare", "tracemalloc"), count))
        yield Benchmark(f"plugin/used/{size}", partial(plugin, round(100 * scale), used=True))
    yield Benchmark("plugin/unused", partial(plugin, 100, used=False))
