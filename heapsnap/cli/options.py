"""The arguments and options that the reading commands share, and what turns them into a profile and an output."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, BinaryIO

import click

from heapsnap import formats
from heapsnap.errors import HeapsnapError
from heapsnap.formats.files import DEFAULT_NAME, check_report_destination, replace_atomically
from heapsnap.formats.signatures import Kind
from heapsnap.text import printable
from heapsnap_ext.base.malloc_tuning import expect_large_arrays

if TYPE_CHECKING:
    from heapsnap.model import Profile

ANY_PATH = click.Path(readable=False)  # completes file names, and leaves the checks to the code that opens the file
_UNSAVED_RUN = "a run in this folder was never saved; `heapsnap recover` makes its profile."


def _percentage(text: str | float) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(str(text).removesuffix("%"))) <= 100:
            return percent
    raise click.BadParameter(f"{text!r} is not a percentage from 0 to 100.")


file_argument = click.argument("file", type=ANY_PATH, default=DEFAULT_NAME)
# For heapsnap.model.selection.select_process and select_snapshot.
process_option = click.option(
    "--process", metavar="WHICH", help="One process, by its pid as `print` lists it, its program or rank:N; or all."
)
thread_option = click.option(
    "--thread",
    "threads",
    metavar="GLOB",
    multiple=True,
    help="Count only what threads with such a name allocated. May be repeated.",
)
no_source_option = click.option("--no-source", is_flag=True, help="Leave out all source text and arguments.")
at_option = click.option(
    "--at", metavar="WHEN", default="peak", show_default=True, help="peak, end, or a snapshot's number or label."
)
alloc_fn_option = click.option(
    "--alloc-fn",
    "alloc_fns",
    metavar="NAME",
    multiple=True,
    help="Treat this function as an allocator, so that its callers take its bytes. May be repeated.",
)
threshold_option = click.option(
    "--threshold",
    type=_percentage,
    metavar="PERCENT",
    default=1.0,
    show_default=True,
    help="In trees, sum the places that hold less than this percentage of the total.",
)
detailed_freq_option = click.option(
    "--detailed-freq",
    type=click.IntRange(min=1),
    metavar="N",
    default=10,
    show_default=True,
    help="In Massif's format, give every Nth snapshot its tree.",
)
output_option = click.option(
    "-o", "--output", type=ANY_PATH, metavar="FILE", help="Write to this file instead of standard output."
)


def load_profile(file: str, alloc_fns: Sequence[str] = (), threads: Sequence[str] = ()) -> Profile:
    profile = with_alloc_fns(formats.parse(*read_file(file), file), alloc_fns)
    if not threads:
        return profile
    from heapsnap.analysis.labels import only_threads

    return only_threads(profile, threads)


def read_file(file: str) -> tuple[Kind, bytes]:
    expect_large_arrays()
    try:
        contents = formats.read_file(file)
    except formats.MissingProfileError:
        if _has_unsaved_run():
            raise HeapsnapError(f"{file!r} does not exist, but {_UNSAVED_RUN}") from None
        raise
    _mention_unsaved_run()
    return contents


@cache
def _mention_unsaved_run() -> None:
    if _has_unsaved_run():
        warn(f"Besides this profile, {_UNSAVED_RUN}")


def _has_unsaved_run() -> bool:
    from heapsnap.run.recovery import runs_begun_here

    return bool(runs_begun_here())


def with_alloc_fns(profile: Profile, alloc_fns: Sequence[str]) -> Profile:
    if not alloc_fns:
        return profile
    from heapsnap.analysis.regroup import apply_alloc_fns

    return apply_alloc_fns(profile, alloc_fns)


def warn(*sentences: str) -> None:
    for sentence in sentences:
        click.echo(f"heapsnap: {printable(sentence)}", err=True)


@contextmanager
def open_output(path: str | None, inputs: Iterable[str] = (), kind: Kind = "other") -> Iterator[BinaryIO]:
    """Standard output for None or `-`; otherwise a file that appears whole, and replaces no input or profile."""
    if path is not None and path != "-":
        check_report_destination(path, inputs, kind)
        with replace_atomically(path) as file:
            yield file
        return
    if sys.stdout is None:
        raise HeapsnapError("Standard output is closed.")
    try:
        # A buffer of our own: what a failed write leaves in sys.stdout's would fail again at exit.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            yield stream
    except BrokenPipeError:
        pass  # the reader has seen enough, as `head` does
    except OSError as error:
        raise HeapsnapError(f"Cannot write the output: {str(error.strerror).lower()}.") from error
