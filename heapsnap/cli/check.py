"""`heapsnap check`"""

import sys
from collections.abc import Callable
from typing import TypeVar

import click

from heapsnap.analysis.budget import BUDGETS, Limit, check_budget
from heapsnap.analysis.suppressions import read_suppressions
from heapsnap.cli import options, text_options
from heapsnap.errors import HeapsnapError

_Command = TypeVar("_Command", bound=Callable[..., object])
_DETAILS = {"peak": ", such as 200M or 1.5G", "end": ", in any one process", "footprint": ", as a container counts it"}


def _limit_options(command: _Command) -> _Command:
    for limit in map(Limit, reversed(BUDGETS)):
        metavar = "N" if limit.is_count else "SIZE"
        help_text = f"A limit on the {limit.noun}{_DETAILS.get(limit.name, '')}."
        option = click.option(f"--max-{limit.name}", limit.name, metavar=metavar, help=help_text)
        command = option(command)
    return command


@click.command("check")
@options.file_argument
@_limit_options
@click.option(
    "--baseline",
    type=options.ANY_PATH,
    metavar="OLD",
    help="An earlier profile. A limit such as +5% or +10M is how far its figure may be exceeded.",
)
@click.option("--max-increase", metavar="AMOUNT", help="How far the peak may exceed the baseline's, such as 5% or 10M.")
@click.option(
    "--suppressions",
    type=options.ANY_PATH,
    metavar="FILE",
    multiple=True,
    help="Known leaks for --max-lost, in LeakSanitizer's format. May be repeated.",
)
@options.process_option
@options.thread_option
@options.alloc_fn_option
@text_options.blame_options
@text_options.form_options
def command(
    file: str,
    baseline: str | None,
    max_increase: str | None,
    suppressions: tuple[str, ...],
    process: str | None,
    threads: tuple[str, ...],
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    as_json: bool,
    as_csv: bool,
    **limit_texts: str | None,
) -> None:
    """Fail a build that uses too much memory.

    Exits with 0 if every limit holds, with 1 and the lines to blame if one does not, and with 2 for bad input or a
    profile that is too incomplete to tell.

    \b
    Examples:
      heapsnap check out.hs --max-peak=200M --max-lost=0
      heapsnap check out.hs --baseline=main.hs --max-peak=+5% --max-allocations=+10%
    """
    from heapsnap.reports.check import check_report

    form = text_options.chosen_form(as_json, as_csv)
    limits = [Limit.parse(name, text) for name in BUDGETS if (text := limit_texts[name]) is not None]
    limits += [] if max_increase is None else [Limit.parse_peak_increase(max_increase)]
    if (baseline is not None) != any(limit.is_increase for limit in limits):
        raise HeapsnapError("--baseline and an increase go together, as in --baseline=old.hs --max-peak=+5%.")
    if not limits:
        raise HeapsnapError("There is nothing to check; give a limit, such as --max-peak=200M.")
    if suppressions and limit_texts["lost"] is None:
        raise HeapsnapError("--suppressions applies to lost blocks; give --max-lost too.")
    outcome = check_budget(
        options.load_profile(file, alloc_fns, threads),
        limits,
        process_name=process,
        baseline=None if baseline is None else options.load_profile(baseline, alloc_fns, threads),
        suppressions=[pattern for path in suppressions for pattern in read_suppressions(path)],
        focus=focus,
        hide=hide,
    )
    text_options.show(check_report(outcome, form, text_options.output_style(full_names)))
    sys.exit(outcome.exit_status)
