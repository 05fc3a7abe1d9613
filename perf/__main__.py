"""The command that runs the benchmarks."""

import compileall
import json
import os
import platform
import re
import subprocess
import tempfile
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import click

from perf import holders, reading, recording, report
from perf.benchmark import Result
from perf.build import BUILD
from perf.measure import measure


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1)
@click.option("--rounds", default=5, type=click.IntRange(1), help="Turns that each tool takes.")
@click.option("--budget", default=4.0, help="Seconds after which a tool takes no more turns in a benchmark.")
@click.option("--timeout", default=40.0, help="Seconds after which a command is ended.")
@click.option("--no-peers", is_flag=True, help="Measure only heapsnap and the bare run.")
@click.option("--list", "list_only", is_flag=True, help="Print the benchmarks' names.")
@click.option("-o", "--output", default=BUILD / "results", type=click.Path(path_type=Path), help="Folder for results.")
def main(
    names: tuple[str, ...], rounds: int, budget: float, timeout: float, no_peers: bool, list_only: bool, output: Path
) -> None:
    """Run the benchmarks whose names contain one of NAMES, or all of them.

    \b
    Example:
      python -m perf headline
    """
    everything = [*recording.benchmarks(), *holders.BENCHMARKS, *reading.benchmarks()]
    chosen = [benchmark for benchmark in everything if any(name in benchmark.name for name in names or [""])]
    if not chosen:
        raise click.UsageError("No benchmark has such a name; see --list.")
    if list_only:
        click.echo("\n".join(benchmark.name for benchmark in chosen))
        return
    for folder in BUILD, output:
        folder.mkdir(parents=True, exist_ok=True)
    for package in "heapsnap", "heapsnap_ext":  # as an installation does
        compileall.compile_dir(str(files(package)), quiet=1)

    tables: list[str] = []
    measured: dict[str, list[Result]] = {}

    def show(text: str) -> None:
        click.echo(text)
        tables.append(text)
        (output / "results.md").write_text("\n".join(tables) + "\n")

    show(machine := _describe_machine())
    for benchmark in chosen:
        if (header := report.header(benchmark.name.partition("/")[0])) not in tables:
            show(header)
        try:
            entries = [entry for entry in benchmark.prepare() if not no_peers or entry.name in ("bare", "heapsnap")]
        except (OSError, subprocess.CalledProcessError) as error:
            click.echo(f"{benchmark.name} could not be prepared: {error}", err=True)
            measured[benchmark.name] = [Result("heapsnap", "", False, failure="could not be prepared")]
        else:
            with tempfile.TemporaryDirectory(prefix="heapsnap-perf-") as scratch:
                measured[benchmark.name] = measure(entries, rounds, budget, timeout, Path(scratch))
        show(report.rows(benchmark, measured[benchmark.name]))
        figures = {name: [asdict(result) for result in results] for name, results in measured.items()}
        (output / "results.json").write_text(json.dumps({"machine": machine, "benchmarks": figures}, indent=1))
    if headline := {name: results for name, results in measured.items() if name.startswith("headline/")}:
        report.draw_chart(headline, output / "headline.svg")
    if any(result.failure for results in measured.values() for result in results if result.name == "heapsnap"):
        raise click.ClickException("heapsnap gave no figures in some benchmarks.")


def _describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, "
        f"{' '.join(platform.libc_ver())}, Python {platform.python_version()}"
    )


main()
