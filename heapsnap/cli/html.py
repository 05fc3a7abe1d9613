"""`heapsnap html`"""

import os

import click

from heapsnap.cli import options, text_options
from heapsnap.model.selection import select_process
from heapsnap.text import printable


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
@click.option(
    "--baseline", type=options.ANY_PATH, metavar="FILE", help="Open on what has grown since this older profile."
)
@options.process_option
@options.thread_option
@options.no_source_option
@options.alloc_fn_option
@text_options.focus_options
def command(
    file: str,
    output: str,
    baseline: str | None,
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
      heapsnap html new.hs --baseline=old.hs
    """
    from heapsnap.analysis.privacy import shareable
    from heapsnap.reports.page import page
    from heapsnap.reports.page.figures import Baseline

    profile = shareable(options.load_profile(file, alloc_fns, threads), keeps_source=not no_source)
    old = None
    if baseline is not None:
        old_profile = shareable(options.load_profile(baseline, alloc_fns, threads), keeps_source=not no_source)
        old = Baseline(printable(os.path.basename(baseline)), old_profile, select_process(old_profile, process))
    with options.open_output(output, filter(None, [file, baseline])) as stream:
        stream.write(page(profile, select_process(profile, process), focus=focus, hide=hide, baseline=old))
    if output != "-":
        options.warn(f"wrote {output}")
