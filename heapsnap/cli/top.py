"""`heapsnap top`"""

import click

from heapsnap.analysis.blame import GROUPINGS, Blame, GroupBy
from heapsnap.analysis.ranking import MEASURES, Measure, rank_sites
from heapsnap.cli import options, text_options
from heapsnap.model.selection import select_process


@click.command("top")
@options.file_argument
@click.option(
    "--by",
    type=click.Choice(MEASURES, case_sensitive=False),
    default="peak",
    show_default=True,
    help="Bytes live at the peak or the end, steady growth, or the blocks or bytes allocated over the whole run.",
)
@click.option(
    "-g",
    "--group-by",
    type=click.Choice(GROUPINGS, case_sensitive=False),
    default="line",
    show_default=True,
    help="What one row stands for.",
)
@text_options.limit_option
@options.process_option
@options.alloc_fn_option
@text_options.blame_options
@text_options.form_options
def command(
    file: str,
    by: Measure,
    group_by: GroupBy,
    limit: int | None,
    process: str | None,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Rank the lines that hold, leak or churn memory.

    \b
    Examples:
      heapsnap top out.hs
      heapsnap top --by=growth
      heapsnap top --by=allocations --group-by=function --csv
    """
    from heapsnap.reports.top import top_report

    form = text_options.chosen_form(as_json, as_csv)
    profile = options.load_profile(file, alloc_fns)
    blame = Blame(profile.stacks, group_by, focus=focus, hide=hide)
    ranking = rank_sites(profile, select_process(profile, process), blame, by, text_options.row_limit(limit, form))
    text_options.show(top_report(profile, blame, ranking, form, text_options.output_style(full_names)))
