"""Runs a benchmark's entries in turns and takes medians."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from heapsnap.formats import load
from perf.benchmark import Command, Entry, Result
from perf.build import BUILD, compiled


class FailureError(Exception):
    """An entry gave no figures, for the reason in the message."""


def measure(entries: list[Entry], rounds: int, budget_s: float, timeout_s: float, scratch: Path) -> list[Result]:
    """An entry that has used up its budget sits out the remaining rounds, so slow tools run only once."""
    results = {entry.name: Result(entry.name, entry.baseline, entry.is_rival) for entry in entries}
    samples: dict[str, list[dict[str, float]]] = {entry.name: [] for entry in entries}
    spent_ns: Counter[str] = Counter()
    for _ in range(rounds):
        for entry in entries:
            if results[entry.name].failure or (samples[entry.name] and spent_ns[entry.name] > budget_s * 1e9):
                continue
            start_ns = time.monotonic_ns()
            try:
                samples[entry.name].append(_sample(entry, scratch, timeout_s))
            except FailureError as error:
                results[entry.name].failure = str(error)
            spent_ns[entry.name] += time.monotonic_ns() - start_ns
    for name, taken in samples.items():
        results[name].rounds = len(taken)
        for figure in taken[0] if taken else ():
            setattr(results[name], figure, median(sample[figure] for sample in taken))
    return list(results.values())


def _sample(entry: Entry, scratch: Path, timeout_s: float) -> dict[str, float]:
    if not shutil.which(entry.run[0]) or (entry.needs and not importlib.util.find_spec(entry.needs)):
        raise FailureError("not installed")
    folder = scratch / "output"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    run_s, cpu_s, rss_bytes = _launch(entry.run, folder, entry.environment, timeout_s)
    files = [path for path in folder.rglob("*") if path.is_file() and "cache" not in path.relative_to(folder).parts]
    sample = {"run_s": run_s, "cpu_s": cpu_s, "rss_bytes": rss_bytes}
    sample["file_bytes"] = sum(path.stat().st_size for path in files)
    if entry.report:
        sample["report_s"] = _launch(entry.report, folder, entry.environment, timeout_s)[0]
    if (profile := folder / "out.hs").exists():
        sample["program_rss_bytes"] = max(process.peak_rss_bytes for process in load(str(profile)).processes)
    return sample


def _launch(
    command: Command, folder: Path, environment: Mapping[str, str], timeout_s: float
) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak RSS."""
    words = [
        next(folder.glob(word), word) if isinstance(word, str) and word.endswith("*") else word for word in command
    ]
    figures, log = folder.with_name("figures"), folder.with_name("log")
    variables = {**os.environ, "XDG_CACHE_HOME": str(BUILD / "cache"), "PYTHONHASHSEED": "0"}
    variables.update({name: value.replace("{folder}", str(folder)) for name, value in environment.items()})
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):  # each would slow some tools more than others
        variables.pop(name, None)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [compiled("../launch.c"), figures, *words],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        raise FailureError(f"over {timeout_s:g} s") from None
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    with log.open("rb") as written:
        written.seek(max(0, log.stat().st_size - 4096))
        tail = written.read().decode(errors="replace")
    if process.returncode:
        raise FailureError(f"status {process.returncode}: " + tail.strip().rpartition("\n")[2][:120])
    wall_s, cpu_s, rss_kib = figures.read_text().split()
    own_time = re.search(r"^seconds: (\S+)$", tail, re.MULTILINE)
    return float(own_time[1] if own_time else wall_s), float(cpu_s), int(rss_kib) * 1024
