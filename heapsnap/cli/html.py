"""`heapsnap html`"""

import click

from heapsnap.cli import options, text_options
from heapsnap.model.selection import select_process


@click.command("html")
@options.file_argument
@click.option(
    "-o",
    "--output",
    type=options.ANY_PATH,
    metavar="FILE",
    default="report.html",
    show_default=True,
    help="The page to write, or - for standard output.",
)
@options.process_option
@options.thread_option
@options.no_source_option
@options.alloc_fn_option
@text_options.focus_options
def command(
    file: str,
    output: str,
    process: str | None,
    threads: tuple[str, ...],
    no_source: bool,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
) -> None:
    """Write one web page with a timeline, flame graphs and a table.

    \b
    Example:
      heapsnap html out.hs -o report.html
    """
    from heapsnap.analysis.privacy import shareable
    from heapsnap.reports.page import page

    profile = shareable(options.load_profile(file, alloc_fns, threads), keeps_source=not no_source)
    with options.open_output(output, [file]) as stream:
        stream.write(page(profile, select_process(profile, process), focus=focus, hide=hide))
    if output != "-":
        options.warn(f"wrote {output}")
