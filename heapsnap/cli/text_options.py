"""The options that the text reports share, and their way to standard output."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from heapsnap.cli.options import open_output
from heapsnap.errors import HeapsnapError
from heapsnap.reports.style import Style

if TYPE_CHECKING:
    from heapsnap.reports.records import Form

_Command = TypeVar("_Command", bound=Callable[..., object])
_TABLE_ROWS, _RECORD_ROWS = 20, 1000

limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"Show at most N rows, or all for 0.  [default: {_TABLE_ROWS}; {_RECORD_ROWS} in JSON and CSV]",
)


def blame_options(command: _Command) -> _Command:
    """Adds `focus`, `hide` and `full_names`."""
    command = click.option("--full-names", is_flag=True, help="Never shorten names, paths and source lines.")(command)
    return focus_options(command)


def focus_options(command: _Command) -> _Command:
    """Adds `focus` and `hide`."""
    focus = "Blame frames whose function or path contains this, and leave out stacks without one. May be repeated."
    hide = "Pass the blame from frames whose function or path contains this to their callers. May be repeated."
    command = click.option("--hide", metavar="TEXT", multiple=True, help=hide)(command)
    return click.option("--focus", metavar="TEXT", multiple=True, help=focus)(command)


def form_options(command: _Command) -> _Command:
    """Adds `as_json` and `as_csv`, for `chosen_form`."""
    command = click.option("--csv", "as_csv", is_flag=True, help="Write CSV, with sizes in bytes.")(command)
    return click.option("--json", "as_json", is_flag=True, help="Write JSON, with sizes in bytes.")(command)


def chosen_form(as_json: bool, as_csv: bool) -> Form:
    if as_json and as_csv:
        raise HeapsnapError("Choose either --json or --csv.")
    return "json" if as_json else "csv" if as_csv else "text"


def row_limit(limit: int | None, form: Form) -> int | None:
    return (_TABLE_ROWS if form == "text" else _RECORD_ROWS) if limit is None else min(limit, sys.maxsize) or None


def output_style(full_names: bool) -> Style:
    return Style.of(sys.stdout, full_names=full_names) if sys.stdout else Style()


def show(report: str) -> None:
    with open_output(None) as output:
        output.write(f"{report}\n".encode())
