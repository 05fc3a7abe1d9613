"""Describes processes: what ran, how it ended, and the list of those that matter."""

from __future__ import annotations

import re
import signal

from heapsnap.analysis.processes import processes_that_matter, was_killed
from heapsnap.model import Ending, EndingKind, Process, Profile
from heapsnap.model.combined import last_image
from heapsnap.model.selection import process_ids
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, format_duration, plural, printable, width_of


def ending_text(ending: Ending) -> str:
    """As in "exited 0" and "killed by SIGKILL"; empty if it is not known."""
    if ending.kind == EndingKind.SIGNALLED:
        known = ending.code in {*signal.Signals}
        return f"killed by {signal.Signals(ending.code).name if known else f'signal {ending.code}'}"
    return {
        EndingKind.EXITED: f"exited {ending.code}",
        EndingKind.OUT_OF_MEMORY: "killed by SIGKILL (out of memory)",
        EndingKind.EXEC: "replaced by exec",
        EndingKind.RUNNING: "still running",
    }.get(ending.kind, "")


def command_text(process: Process, width: int) -> str:
    """The command line; if it is too long, without the folders of its paths."""
    text = printable(" ".join(map(_word, process.command))) or "(unknown command)"
    if width_of(text) > width:
        text = re.sub(r"(?<![^ ])/[^ ]*/(?=[^ /])", "", text[:4096])
    return fit(text, width)


def _word(argument: str) -> str:
    if helper := re.match(r"(?:import sys; )?from multiprocessing\.(\w+) import \w*main\b", argument):
        return f"<multiprocessing.{helper[1]}>"
    return f"'{argument}'" if " " in argument else argument


def member_text(process: Process) -> str:
    """As in "rank 3 on node7" and "pid 4120"."""
    name = f"pid {process.pid}" if process.rank is None else f"rank {process.rank}"
    return f"{name} on {printable(process.host)}" if process.host else name


def headline(profile: Profile, process: Process, style: Style) -> str:
    """As in "python etl.py: exited 0 after 4.1 s". `process` may be the combined one."""
    is_whole_run = process not in profile.processes
    first, last = (profile.processes[0], last_image(profile.processes)) if is_whole_run else (process, process)
    outcome = ending_text(last.ending)
    if last.end.elapsed_ns is not None:
        outcome = f"{outcome or 'ended'} after {format_duration(last.end.elapsed_ns - first.start_ns)}"
    outcome = fit(outcome, style.width - 12)
    command = command_text(first, style.width - (len(outcome) + 2 if outcome else 0))
    if not outcome:
        return style.strong(command)
    is_fatal = last.ending.kind in (EndingKind.SIGNALLED, EndingKind.OUT_OF_MEMORY)
    return f"{style.strong(command)}: {style.alarming(outcome) if is_fatal else outcome}"


def process_heading(profile: Profile, style: Style) -> str:
    killed = sum(map(was_killed, profile.processes))
    running = sum(process.ending.kind == EndingKind.RUNNING for process in profile.processes)
    counts = [f"{count} {state}" for count, state in ((killed, "killed"), (running, "still running")) if count]
    text = f"Own peaks of {plural(process_count(profile), 'process')}" + (f" ({', '.join(counts)})" if counts else "")
    return style.strong(fit(text, style.width))


def process_count(profile: Profile) -> int:
    """An exec starts a new image, but not a new process."""
    return sum(process.ending.kind != EndingKind.EXEC for process in profile.processes) or 1


def process_lines(profile: Profile, style: Style, limit: int = 10) -> list[str]:
    """One line for each process that matters, with the pid that `--process` takes, and one for other killed ones."""
    processes = [profile.processes[index] for index in processes_that_matter(profile, limit)]
    lines = process_table([(format_bytes(process.peak.heap_bytes), process) for process in processes], profile, style)
    if others := [process for process in profile.processes if was_killed(process) and process not in processes]:
        largest = format_bytes(max(process.peak.heap_bytes for process in others))
        lines.append(fit(f"  and {len(others):,} more killed, with peaks up to {largest}", style.width))
    return lines


def process_table(entries: list[tuple[str, Process]], profile: Profile, style: Style) -> list[str]:
    """Each process after its figure."""
    has_hosts = len({process.host for process in profile.processes}) > 1
    ids = process_ids(profile)
    rows = [
        (
            figure,
            f"pid {ids[process]}"
            + ("" if process.rank is None else f" rank {process.rank}")
            + (f" on {fit(printable(process.host), 16)}" if has_hosts else ""),
            ending_text(process.ending) or "ended",
        )
        for figure, process in entries
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for (figure, name, ending), (_, process) in zip(rows, entries, strict=True):
        start = f"  {figure:>{widths[0]}}  {name:<{widths[1]}}  {ending:<{widths[2]}}  "
        line = fit(start + command_text(process, style.width - width_of(start)), style.width).rstrip()
        lines.append(line.replace(ending, style.alarming(ending), 1) if was_killed(process) else line)
    return lines
