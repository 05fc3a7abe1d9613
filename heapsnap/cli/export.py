"""`heapsnap export`"""

from __future__ import annotations

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import click

from heapsnap.cli import options
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile, Snapshot
from heapsnap.model.selection import select_process, select_snapshot


class _Request(NamedTuple):
    profile: Profile
    process: Process  # the one that was asked for, or all combined
    at: str
    threshold: float
    detailed_freq: int

    @property
    def snapshot(self) -> Snapshot:
        return select_snapshot(self.process, self.at)


def _folded(request: _Request, file: BinaryIO) -> None:
    from heapsnap.formats import folded

    folded.write(request.snapshot, file)


def _massif(request: _Request, file: BinaryIO) -> None:
    from heapsnap.formats import massif_export

    massif_export.write(
        request.profile, request.process, file, threshold=request.threshold, detailed_freq=request.detailed_freq
    )


def _pprof(request: _Request, file: BinaryIO) -> None:
    from heapsnap.formats import pprof

    if file.isatty():
        raise HeapsnapError("pprof's format is not text; name a file for it, as in -o heap.pb.gz.")
    pprof.write(request.profile, request.process, request.snapshot, file)


def _speedscope(request: _Request, file: BinaryIO) -> None:
    from heapsnap.formats import speedscope

    speedscope.write(request.profile, request.process, request.snapshot, file)


def _json(request: _Request, file: BinaryIO) -> None:
    from heapsnap.formats import json_export

    json_export.write(request.profile, request.process, request.snapshot, file)


_WRITERS: dict[str, Callable[[_Request, BinaryIO], None]] = {
    "folded": _folded,
    "massif": _massif,
    "pprof": _pprof,
    "speedscope": _speedscope,
    "json": _json,
}


@click.command("export")
@options.file_argument
@click.option(
    "-f",
    "--format",
    "format_name",
    type=click.Choice(list(_WRITERS), case_sensitive=False),
    default="folded",
    show_default=True,
    help="What to write.",
)
@options.output_option
@options.at_option
@options.process_option
@options.alloc_fn_option
@options.threshold_option
@options.detailed_freq_option
def command(
    file: str,
    format_name: str,
    output: str | None,
    at: str,
    process: str | None,
    alloc_fns: tuple[str, ...],
    threshold: float,
    detailed_freq: int,
) -> None:
    """Write a profile in another tool's format.

    All processes are summed unless --process picks one. Massif's format holds the whole timeline, so --at does not
    apply to it; --threshold and --detailed-freq apply only to it.

    \b
    Examples:
      heapsnap export --format=folded --at=end out.hs | flamegraph.pl > leaks.svg
      heapsnap export --format=massif -o massif.out
    """
    profile = options.load_profile(file, alloc_fns)
    request = _Request(profile, select_process(profile, process), at, threshold, detailed_freq)
    with options.open_output(output, [file], "massif" if format_name == "massif" else "other") as stream:
        _WRITERS[format_name](request, stream)
    options.warn(*request.process.notes)
