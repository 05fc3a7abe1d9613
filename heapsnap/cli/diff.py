"""`heapsnap diff`"""

import click

from heapsnap.analysis.diff import MATCHINGS, MatchBy, choose_moments, compare
from heapsnap.cli import options, text_options


@click.command("diff")
@click.argument("old", type=options.ANY_PATH)
@click.argument("new", type=options.ANY_PATH, required=False)
@click.option("--at", metavar="WHEN", help="The snapshot of both: peak, end, or a number or label.")
@click.option("--from", "old_at", metavar="WHEN", help="The snapshot of OLD.")
@click.option("--to", "new_at", metavar="WHEN", help="The snapshot of NEW, or the second one of OLD.")
@click.option(
    "-g",
    "--group-by",
    type=click.Choice(MATCHINGS, case_sensitive=False),
    default="function",
    show_default=True,
    help="What one row stands for.",
)
@text_options.limit_option
@options.process_option
@options.alloc_fn_option
@text_options.blame_options
@text_options.form_options
def command(
    old: str,
    new: str | None,
    at: str | None,
    old_at: str | None,
    new_at: str | None,
    group_by: MatchBy,
    limit: int | None,
    process: str | None,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show what changed between two runs, or two snapshots of one.

    Two runs are compared at their peaks, and two looks at one running job at their ends. With one file, give --from;
    --to is then the end unless you choose another.

    \b
    Examples:
      heapsnap diff before.hs after.hs
      heapsnap diff out.hs --from=warm --to=end
    """
    from heapsnap.reports.diff import diff_report

    form = text_options.chosen_form(as_json, as_csv)
    old_profile = options.load_profile(old, alloc_fns)
    new_profile = old_profile if new is None else options.load_profile(new, alloc_fns)
    moments = choose_moments(old_profile, new_profile, process, old_at or at, new_at or at)
    comparison = compare(*moments, group_by, focus=focus, hide=hide)
    style = text_options.output_style(full_names)
    text_options.show(diff_report(comparison, (old, new or old), text_options.row_limit(limit, form), form, style))
