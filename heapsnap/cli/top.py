"""`heapsnap top`"""

import click

from heapsnap.analysis.blame import GROUPINGS, GroupBy
from heapsnap.analysis.labels import LABEL_GROUPINGS, SCAN_GROUPINGS, blame_for
from heapsnap.analysis.ranking import RANKINGS, rank_sites
from heapsnap.cli import options, text_options
from heapsnap.model.selection import select_process


@click.command("top")
@options.file_argument
@click.option(
    "--by",
    type=click.Choice(RANKINGS, case_sensitive=False),
    help="The figure to rank by.  [default: peak; end for types and holders]",
)
@click.option(
    "-g",
    "--group-by",
    type=click.Choice((*GROUPINGS, *LABEL_GROUPINGS), case_sensitive=False),
    default="line",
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
    file: str,
    by: str | None,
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
    """Rank the lines that hold, leak or churn memory.

    \b
    Examples:
      heapsnap top out.hs
      heapsnap top --by=growth
      heapsnap top --by=end --group-by=holder
      heapsnap top --by=allocations --group-by=function --csv
    """
    from heapsnap.reports.top import top_report

    form = text_options.chosen_form(as_json, as_csv)
    profile = options.load_profile(file, alloc_fns, threads)
    by = by or ("end" if group_by in SCAN_GROUPINGS else "peak")
    blame = blame_for(profile.stacks, group_by, focus=focus, hide=hide)
    ranking = rank_sites(profile, select_process(profile, process), blame, by, text_options.row_limit(limit, form))
    text_options.show(top_report(profile, blame, ranking, form, text_options.output_style(full_names)))
