"""`heapsnap plot`"""

import os

import click

from heapsnap.cli import options, text_options
from heapsnap.errors import HeapsnapError
from heapsnap.model.selection import select_process

_FORMATS = ("png", "svg", "pdf")


@click.command("plot")
@options.file_argument
@click.option(
    "-o",
    "--output",
    type=options.ANY_PATH,
    metavar="FILE",
    default="heap.png",
    show_default=True,
    help="The picture to write: a .png, .svg or .pdf file.",
)
@click.option(
    "--time-unit",
    type=click.Choice(["B", "ms", "i"], case_sensitive=False),
    help="The horizontal axis: bytes allocated and freed, wall time or instructions.  "
    "[default: as recorded; ms for several processes]",
)
@options.process_option
@options.alloc_fn_option
@text_options.focus_options
def command(
    file: str,
    output: str,
    time_unit: str | None,
    process: str | None,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
) -> None:
    """Draw the heap over time, stacked by the top lines.

    \b
    Examples:
      heapsnap plot out.hs -o heap.png
      heapsnap plot --time-unit=ms -o heap.svg
    """
    image_format = os.path.splitext(output)[1][1:].lower()
    if image_format not in _FORMATS:
        raise HeapsnapError(f"Cannot tell a picture's format from {output!r}; end the name in .png, .svg or .pdf.")
    profile = options.load_profile(file, alloc_fns)
    chosen = select_process(profile, process)
    from heapsnap.reports.chart import chart

    with options.open_output(output, [file]) as stream:
        stream.write(chart(profile, chosen, image_format=image_format, time_unit=time_unit, focus=focus, hide=hide))
    options.warn(f"wrote {output}")
