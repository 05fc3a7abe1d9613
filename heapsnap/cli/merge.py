"""`heapsnap merge`"""

import os

import click

from heapsnap import formats
from heapsnap.cli import options
from heapsnap.formats.files import check_destination, check_not_an_input
from heapsnap.text import plural, printable


@click.command("merge")
@click.argument("files", nargs=-1, required=True, type=options.ANY_PATH)
@click.option("-o", "--output", required=True, type=options.ANY_PATH, metavar="FILE", help="The profile to write.")
@options.alloc_fn_option
def command(files: tuple[str, ...], output: str, alloc_fns: tuple[str, ...]) -> None:
    """Join profiles, such as those of a job's ranks, into one.

    Each process keeps its host and rank, and reports show the spread between them.

    \b
    Example:
      heapsnap merge out.*.hs -o all.hs
    """
    from heapsnap.analysis.merge import merge
    from heapsnap.formats import hs

    check_not_an_input(output, files)
    check_destination(output)
    distinct = {os.path.realpath(file): file for file in files}.values()
    pool = hs.new_frame_pool()
    profile = merge((file, formats.parse(*options.read_file(file), file, pool)) for file in distinct)
    hs.save(options.with_alloc_fns(profile, alloc_fns), output)
    options.warn(f"Merged {plural(len(distinct), 'profile')}; see `heapsnap print {printable(output)}`.")
