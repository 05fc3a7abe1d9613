"""`heapsnap print`"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from heapsnap import formats
from heapsnap.cli import options, text_options
from heapsnap.errors import HeapsnapError
from heapsnap.model.selection import select_process
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap.reports.graph import DEFAULT_COLUMNS, DEFAULT_ROWS

if TYPE_CHECKING:
    from heapsnap.formats.massif import MassifFile

_GRAPH_SIZE = click.IntRange(4, 1000)


class _KeepingArguments(click.Command):
    """ms_print repeats its arguments as they were typed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = [argument for argument in args if argument != "--classic"]
        return super().parse_args(ctx, args)


@click.command("print", cls=_KeepingArguments)
@options.file_argument
@options.process_option
@options.thread_option
@click.option(
    "--snapshot",
    "snapshots",
    metavar="WHEN",
    multiple=True,
    help="Show this tree instead of the peak's: a snapshot's number or label, or end. May be repeated.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every snapshot's tree.")
@click.option("--full", is_flag=True, help="List every snapshot, and give the trees every frame.")
@click.option("--top-down", is_flag=True, help="Start the tree at main, with what each function calls below it.")
@click.option(
    "--levels", type=click.IntRange(1, MAX_DEPTH), metavar="N", help="The tree's depth.  [default: what fits a screen]"
)
@options.threshold_option
@click.option("--x", "columns", type=_GRAPH_SIZE, help=f"The graph's width.  [default: {DEFAULT_COLUMNS}]")
@click.option("--y", "rows", type=_GRAPH_SIZE, default=DEFAULT_ROWS, show_default=True, help="The graph's height.")
@options.alloc_fn_option
@text_options.blame_options
@click.option("--classic", is_flag=True, help="Print exactly what ms_print does.")
def command(
    file: str,
    process: str | None,
    threads: tuple[str, ...],
    snapshots: tuple[str, ...],
    show_all: bool,
    full: bool,
    top_down: bool,
    levels: int | None,
    threshold: float,
    columns: int | None,
    rows: int,
    alloc_fns: tuple[str, ...],
    focus: tuple[str, ...],
    hide: tuple[str, ...],
    full_names: bool,
    classic: bool,
) -> None:
    """Show a profile's summary, graph, peak tree and snapshots.

    FILE is a .hs or massif.out file; the default is out.hs. Of several processes, the largest is shown.

    \b
    Examples:
      heapsnap print
      heapsnap print --snapshot=end --threshold=5 out.hs
      heapsnap print --top-down --levels=4 --focus=parser
      heapsnap print --classic massif.out.1234
    """
    if classic:
        from heapsnap.reports.classic import write_classic

        if snapshots or threads or focus or hide or full or top_down or levels:
            raise HeapsnapError("--classic prints only what ms_print does; drop it or the other option.")
        massif = _as_massif(file, process, alloc_fns, threshold, show_all)
        arguments = click.get_current_context().meta["arguments"]
        with options.open_output(None) as output:
            write_classic(
                massif, output, arguments=arguments, threshold=threshold, columns=columns or DEFAULT_COLUMNS, rows=rows
            )
        return

    from heapsnap.analysis.blame import Blame
    from heapsnap.reports.details import GraphSize, chosen_trees, write_details
    from heapsnap.reports.summary import summary
    from heapsnap.reports.tree import TreeOptions

    profile = options.load_profile(file, alloc_fns, threads)
    shown = select_process(profile, process) if process else profile.largest
    trees = chosen_trees(shown, snapshots, show_all)
    style = text_options.output_style(full_names)
    blame = Blame(profile.stacks, focus=focus, hide=hide)
    opening = summary(profile, shown if process else None, style=style, blame=blame, list_processes=False)
    size = GraphSize(columns or min(DEFAULT_COLUMNS, style.width - 8), rows)
    tree = TreeOptions(threshold, full, top_down, levels)
    with options.open_output(None) as output:
        output.write(f"{opening}\n\n".encode())
        write_details(profile, shown, trees, output, blame=blame, style=style, options=tree, graph_size=size)


def _as_massif(
    file: str, process: str | None, alloc_fns: tuple[str, ...], threshold: float, show_all: bool
) -> MassifFile:
    from heapsnap.formats import massif_export, massif_import, massif_parser

    kind, data = options.read_file(file)
    if kind == "massif" and not (process or alloc_fns):
        with formats.enough_memory(file):
            massif = massif_parser.parse(data, file)
        if massif.is_cut:
            options.warn(massif_import.cut_note(massif))
        return massif
    profile = options.with_alloc_fns(formats.parse(kind, data, file), alloc_fns)
    shown = select_process(profile, process) if process else profile.largest
    options.warn(*shown.notes)
    frequency = 1 if show_all else massif_export.DEFAULT_DETAILED_FREQ
    threshold = min(threshold, massif_export.DEFAULT_THRESHOLD)
    return massif_export.to_massif(profile, shown, threshold=threshold, detailed_freq=frequency)
