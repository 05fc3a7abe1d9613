"""`heapsnap diff`"""

import click

from heapsnap.analysis.blame import GroupBy
from heapsnap.analysis.diff import MATCHINGS, choose_sides, compare
from heapsnap.analysis.ranking import RANKINGS
from heapsnap.cli import options, text_options


@click.command("diff")
@click.argument("old", type=options.ANY_PATH)
@click.argument("new", type=options.ANY_PATH, required=False)
@click.option("--by", type=click.Choice(RANKINGS, case_sensitive=False), help="The figure to compare, as for `top`.")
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
@options.thread_option
@options.alloc_fn_option
@text_options.blame_options
@text_options.form_options
def command(
    old: str,
    new: str | None,
    by: str | None,
    at: str | None,
    old_at: str | None,
    new_at: str | None,
    group_by: GroupBy,
    limit: int | None,
    process: str | None,
    threads: tuple[str, ...],
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show what changed between two runs, or two snapshots of one.

    Two runs are compared at their peaks, and two snapshots of one running job at their ends. With one file, give
    --from; --to is then the end unless you choose another.

    \b
    Examples:
      heapsnap diff before.hs after.hs
      heapsnap diff --by=allocations before.hs after.hs
      heapsnap diff out.hs --from=warm --to=end
    """
    from heapsnap.reports.diff import diff_report

    form = text_options.chosen_form(as_json, as_csv)
    old_profile = options.load_profile(old, alloc_fns, threads)
    new_profile = old_profile if new is None else options.load_profile(new, alloc_fns, threads)
    sides = choose_sides(old_profile, new_profile, process, by, group_by, (old_at or at, new_at or at))
    comparison = compare(*sides, group_by, focus=focus, hide=hide, of_growth=by == "growth")
    style = text_options.output_style(full_names)
    text_options.show(diff_report(comparison, (old, new or old), text_options.row_limit(limit, form), form, style))
