"""What a benchmark is, and what measuring one gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]
SIZES = {"small": 0.1, "usual": 1, "large": 10}


@dataclass(frozen=True)
class Entry:
    """One tool's way to do a benchmark's job. It runs in an empty folder, and what it leaves there is its output.

    A word that ends in `*` stands for the file that matches it. A command that prints `seconds: X` has timed itself.
    """

    name: str
    run: Command
    report: Command = ()
    baseline: str = "bare"  # the entry whose time does not count as added
    is_rival: bool = True  # false for a tool that does less of the job, which is shown but is not the one to beat
    environment: Mapping[str, str] = field(default_factory=dict)
    needs: str = ""  # a Python package without which the entry is left out


@dataclass(frozen=True)
class Benchmark:
    name: str
    prepare: Callable[[], list[Entry]]  # builds what the entries need
    run_limit: float | None = None  # heapsnap's target, as a multiple of the bare run
    added_limit: float | None = None  # its target for added time, as a share of the best rival's
    seconds_limit: float | None = None  # its target for the run less the bare run, if there is one


@dataclass
class Result:
    """Medians over `rounds`."""

    name: str
    baseline: str
    is_rival: bool
    rounds: int = 0
    failure: str = ""
    run_s: float = 0
    cpu_s: float = 0
    report_s: float = 0
    rss_bytes: float = 0  # of the largest process, the profiler's own included
    program_rss_bytes: float = 0  # of the traced program alone, where a .hs file tells it
    file_bytes: float = 0
