"""`heapsnap export`"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import click
from click.core import ParameterSource

from heapsnap.analysis.amounts import amounts_of
from heapsnap.analysis.blame import GroupBy
from heapsnap.analysis.labels import LABEL_GROUPINGS, SCAN_GROUPINGS, under_label
from heapsnap.analysis.privacy import shareable
from heapsnap.cli import options
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile, Snapshot
from heapsnap.model.measures import MEASURES
from heapsnap.model.selection import select_process, stand_in_note


class _Request(NamedTuple):
    profile: Profile
    process: Process  # the one that was asked for, or all combined
    by: str | None
    at: str
    group_by: GroupBy | None
    threshold: float
    detailed_freq: int

    @property
    def snapshot(self) -> Snapshot:
        """With the chosen measure as its usage."""
        by = self.by or "peak"
        at = self.at if not self.by else ""
        amounts = amounts_of(self.profile, self.process, by, at=at, scanned=self.group_by in SCAN_GROUPINGS)
        usage, stacks = amounts.usage, self.profile.stacks
        if self.group_by:
            stacks, usage = under_label(stacks, usage, self.group_by)
        moment = amounts.snapshot or (self.process.peak if amounts.measure.when == "peak" else self.process.end)
        return replace(moment, stacks=stacks, changes=usage, base=None)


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
@click.option(
    "--by",
    type=click.Choice([*MEASURES], case_sensitive=False),
    help="Write this figure's bytes instead of a snapshot's, as for `top`.",
)
@click.option(
    "-g",
    "--group-by",
    type=click.Choice(LABEL_GROUPINGS, case_sensitive=False),
    help="In folded stacks and for speedscope, put each stack under its thread, type or holder.",
)
@options.process_option
@options.thread_option
@options.no_source_option
@options.alloc_fn_option
@options.threshold_option
@options.detailed_freq_option
def command(
    file: str,
    format_name: str,
    output: str | None,
    at: str,
    by: str | None,
    group_by: GroupBy | None,
    process: str | None,
    threads: tuple[str, ...],
    no_source: bool,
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
      heapsnap export --format=speedscope --group-by=holder -o holders.json
      heapsnap export --format=massif -o massif.out
    """
    if group_by and format_name not in ("folded", "speedscope"):
        raise HeapsnapError("--group-by applies to folded and speedscope; pprof and json always have the labels.")
    if by and format_name in ("massif", "pprof"):
        raise HeapsnapError("--by applies to folded, speedscope and json; pprof always has every figure.")
    if group_by in SCAN_GROUPINGS and click.get_current_context().get_parameter_source("at") is ParameterSource.DEFAULT:
        at = "end"
    profile = shareable(options.load_profile(file, alloc_fns, threads), keeps_source=not no_source)
    request = _Request(profile, select_process(profile, process), by, at, group_by, threshold, detailed_freq)
    with options.open_output(output, [file], "massif" if format_name == "massif" else "other") as stream:
        _WRITERS[format_name](request, stream)
    options.warn(*request.process.notes, *([] if format_name == "massif" or by else stand_in_note(request.process, at)))
