"""Keeps the dashboard on a terminal, and obeys its keys."""

from __future__ import annotations

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Protocol

from rich.console import Console
from rich.live import Live
from rich.text import Text

from heapsnap.errors import HeapsnapError
from heapsnap.formats import hs
from heapsnap.model import Profile
from heapsnap.reports.live import Dashboard
from heapsnap.reports.style import Style

_RESIZE_POLL_S = 0.25
_IDLE_FACTOR = 4  # so that looking at a huge job takes at most a fifth of a core


class Job(Protocol):
    @property
    def running(self) -> bool: ...
    def profile(self) -> Profile: ...


def watch(job: Job, interval_s: float, focus: Sequence[str] = (), hide: Sequence[str] = ()) -> None:
    """Until the user quits. When the job ends, its last state stays on the screen."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout and sys.stdout.isatty()):
        raise HeapsnapError("`heapsnap live` needs a terminal; in a script, use `heapsnap snapshot PID -o now.hs`.")
    dashboard = Dashboard(job.profile(), focus, hide)
    console = Console()
    due_s, has_ended, drawn_size = time.monotonic() + interval_s, False, None
    with suppress(KeyboardInterrupt), _single_keys(), Live(console=console, screen=True, auto_refresh=False) as screen:
        while True:
            started_s = time.monotonic()
            is_due = started_s >= due_s and not dashboard.is_paused and not has_ended
            if is_due:
                has_ended, drawn_size = not _refresh(job, dashboard), None
            if drawn_size != console.size:
                drawn_size = console.size
                style = Style.of(sys.stdout)._replace(width=max(drawn_size.width, 30))
                text = "\n".join(dashboard.lines(style, drawn_size.height))
                screen.update(Text.from_ansi(text, no_wrap=True, overflow="crop"), refresh=True)
            if is_due:
                due_s = time.monotonic() + max(interval_s, _IDLE_FACTOR * (time.monotonic() - started_s))
            if select.select([sys.stdin], [], [], min(interval_s, _RESIZE_POLL_S))[0]:
                keys, drawn_size = os.read(sys.stdin.fileno(), 64), None
                if not keys or b"q" in keys:
                    return
                _obey(keys.decode("latin-1"), dashboard)


def _refresh(job: Job, dashboard: Dashboard) -> bool:
    """Whether the job still runs."""
    is_running = job.running
    try:
        dashboard.update(job.profile())
    except HeapsnapError:  # a run that ends takes its state with it
        if job.running:
            raise
        is_running = False
    if not is_running:
        dashboard.message = "The job has ended since this reading."
    return is_running


def _obey(keys: str, dashboard: Dashboard) -> None:
    for key in keys:
        if key == "s":
            dashboard.next_sort()
        elif key == "g":
            dashboard.next_grouping()
        elif key in "p ":
            dashboard.is_paused = not dashboard.is_paused
        elif key == "w":
            dashboard.message = _save(dashboard.profile)


def _save(profile: Profile) -> str:
    names = (f"live.{profile.processes[0].pid}.{number}.hs" for number in count(1))
    name = next(name for name in names if not os.path.lexists(name))
    try:
        hs.save(profile, name)
    except HeapsnapError as error:
        return str(error)
    return f"Saved {name}"


@contextmanager
def _single_keys() -> Iterator[None]:
    settings = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)
