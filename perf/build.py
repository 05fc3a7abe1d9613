"""Builds the benchmarks' programs and inputs, once, under build/perf."""

import random
import subprocess
from collections.abc import Callable
from pathlib import Path

from perf.benchmark import Command

PROGRAMS = Path(__file__).resolve().parent / "programs"
BUILD = PROGRAMS.parents[1] / "build/perf"
COMPILERS = {
    ".c": ["cc", "-O2", "-g", "-pthread"],
    ".cpp": ["c++", "-O2", "-g", "-pthread"],
    ".rs": ["rustc", "-O", "-g"],
}


def execute(command: Command, folder: Path | None = None, text: str = "") -> str:
    return subprocess.run(command, cwd=folder, input=text, capture_output=True, check=True, text=True).stdout


def _made(name: str, source: Path, make: Callable[[Path], object]) -> Path:
    target = BUILD / name
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        make(target)
    return target


def compiled(name: str) -> Path:
    source = PROGRAMS / name
    return _made(source.stem, source, lambda target: execute([*COMPILERS[source.suffix], source, "-o", target]))


def with_debug_information(megabytes: int, *, idle_share: float) -> Path:
    """A program linked from as many copies of one template-heavy unit as that much DWARF takes. Some never allocate."""
    busy, idle = _unit("unit.o"), _unit("idle-unit.o", "-DIDLE")
    sections = [line.split() for line in execute(["size", "-A", busy]).splitlines()]
    # The linker merges equal strings, so those do not add up.
    unit_bytes = sum(int(row[1]) for row in sections if row and row[0].startswith(".debug") and "str" not in row[0])
    count = megabytes * 2**20 // unit_bytes + 1
    idle_count = int(count * idle_share)
    link: Command = ["c++", *[idle] * idle_count, *[busy] * (count - idle_count), "-xc++", "-", "-o"]
    name = f"debug-{count}-{idle_count}"
    return _made(name, PROGRAMS / "unit.cpp", lambda target: execute([*link, target], text="int main() {}"))


def _unit(name: str, *flags: str) -> Path:
    source = PROGRAMS / "unit.cpp"
    return _made(name, source, lambda target: execute([*COMPILERS[".cpp"], *flags, "-c", source, "-o", target]))


def compiler_job(functions: int) -> Command:
    """g++'s compiler proper on a generated file, as peers do not follow the driver into its children."""
    text = "#include <map>\n#include <string>\n#include <vector>\n" + "".join(
        f"struct S{n} {{ int a; std::string b; }};\n"
        f"int f{n}(std::map<int, std::vector<S{n}>> m) {{ m[{n}].push_back({{}}); return m.size(); }}\n"
        for n in range(functions)
    )
    source = BUILD / f"generated-{functions}.ii"
    execute(["c++", "-E", "-xc++", "-", "-o", source], text=text)
    return [execute(["c++", "-print-prog-name=cc1plus"]).strip(), "-quiet", "-fpreprocessed", source, "-o", "/dev/null"]


def git_history(commits: int) -> Path:
    def make(target: Path) -> None:
        chance = random.Random(1)
        files = [[f"line {chance.random()}\n" for _ in range(200)] for _ in range(50)]
        stream = []
        for number in range(commits):
            index = chance.randrange(len(files))
            for line in chance.sample(range(200), 10):
                files[index][line] = f"line {chance.random()}\n"
            text = "".join(files[index])
            stream.append(
                f"commit refs/heads/main\ncommitter perf <> {number} +0000\ndata 0\n"
                f"M 644 inline {index}.txt\ndata {len(text)}\n{text}\n"
            )
        execute(["git", "init", "--bare", "--initial-branch=main", target])
        execute(["git", "fast-import", "--force"], target, "".join(stream))

    return _made(f"history-{commits}.git", Path(__file__), make)
