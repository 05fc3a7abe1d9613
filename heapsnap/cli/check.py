"""`heapsnap check`"""

import sys

import click

from heapsnap.cli import options, text_options
from heapsnap.errors import HeapsnapError
from heapsnap.text import parse_bytes


@click.command("check")
@options.file_argument
@click.option("--max-peak", metavar="SIZE", help="The highest peak heap that passes, such as 200M or 1.5G.")
@click.option("--baseline", type=options.ANY_PATH, metavar="OLD", help="An earlier profile to compare the peak with.")
@click.option("--max-increase", metavar="AMOUNT", help="How far the peak may exceed the baseline's, such as 5% or 10M.")
@options.process_option
@options.alloc_fn_option
@text_options.blame_options
@text_options.form_options
def command(
    file: str,
    max_peak: str | None,
    baseline: str | None,
    max_increase: str | None,
    process: str | None,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Fail a build whose peak heap is too high.

    Exits with 0 if every limit holds, with 1 and the lines to blame if one does not, and with 2 for bad input.

    \b
    Example:
      heapsnap check out.hs --max-peak=200M --baseline=main.hs --max-increase=5%
    """
    from heapsnap.analysis.budget import Increase, check_budget
    from heapsnap.reports.check import check_report

    form = text_options.chosen_form(as_json, as_csv)
    if (baseline is None) != (max_increase is None):
        raise HeapsnapError("--baseline and --max-increase go together, as in --baseline=old.hs --max-increase=5%.")
    if max_peak is None and baseline is None:
        raise HeapsnapError("There is nothing to check; give --max-peak, or --baseline with --max-increase.")
    max_peak_bytes = None if max_peak is None else parse_bytes(max_peak)
    against = None
    if baseline is not None and max_increase is not None:
        against = Increase.parse(max_increase), options.load_profile(baseline, alloc_fns)
    outcome = check_budget(options.load_profile(file, alloc_fns), process, max_peak_bytes, against, focus, hide)
    text_options.show(check_report(outcome, form, text_options.output_style(full_names)))
    sys.exit(0 if outcome.passed else 1)
