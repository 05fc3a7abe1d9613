"""The end of `run` and `attach`: making the profile, saving it, and the summary."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from heapsnap.cli import options
from heapsnap.cli.progress import progress
from heapsnap.errors import HeapsnapError
from heapsnap.text import plural, printable

if TYPE_CHECKING:
    from heapsnap.model import Profile
    from heapsnap.run.attach.attachment import Attachment
    from heapsnap.run.outputs import Outputs
    from heapsnap.run.supervisor import Supervisor


def save_and_report(supervisor: Supervisor | Attachment, outputs: Outputs, *, quiet: bool) -> bool:
    """False if nothing was recorded. If it raises, the state is kept."""
    try:
        with progress("Reading symbols", is_shown=not quiet):
            profile = supervisor.profile()
        names = outputs.save(profile, supervisor.run.output) if profile else []
    except Exception as error:
        cause = str(error) if isinstance(error, HeapsnapError) else f"Cannot make the profile: {error!r}."
        advice = "the run's state is kept, and `heapsnap recover -o FILE` saves it"
        raise HeapsnapError(f"{cause.removesuffix('.')}; {advice}.") from error
    supervisor.folder.remove()
    if warning := supervisor.chores.warning():
        warn(warning)
    if profile and not quiet and sys.stderr:
        with suppress(OSError):
            _report(profile, names)
    return profile is not None


def warn(sentence: str) -> None:
    """The terminal or the pipe may have gone with the program."""
    if sys.stderr:
        with suppress(OSError):
            options.warn(sentence)


def _report(profile: Profile, names: list[str]) -> None:
    import shlex

    from heapsnap.reports.style import Style
    from heapsnap.reports.summary import MAX_LINES, summary

    others = f" and {plural(len(names) - 1, 'other file')}" if len(names) > 1 else ""
    name = printable(shlex.quote(names[0]))
    text = summary(profile, style=Style.of(sys.stderr), max_lines=MAX_LINES - 2)
    click.echo(f"\n{text}\nSaved as {name}{others}; `heapsnap print {name}` shows more.", err=True)
