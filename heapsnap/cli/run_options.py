"""The options that say what to record: one for each field of Settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from heapsnap.collect.settings import MAX_DEPTH, MAX_SNAPSHOTS, MIN_SNAPSHOTS, Settings
from heapsnap.errors import HeapsnapError
from heapsnap.text import parse_bytes
from heapsnap_ext.collect.state_file import MOST_STACKS

_Command = TypeVar("_Command", bound=Callable[..., object])
_LEAST_SAMPLE_BYTES, _MOST_SAMPLE_BYTES = 64, 256 << 20
MASSIF_OPTIONS = (
    *("--heap", "--heap-admin", "--alignment", "--stacks", "--pages-as-heap", "--peak-inaccuracy"),
    *("--massif-out-file", "--threshold", "--detailed-freq"),
)
# These tune Valgrind's own machinery or messages, or ask for what heapsnap always does.
_VALGRIND_ONLY = (
    *("read-inline-info", "read-var-info", "demangle", "num-callers", "smc-check", "fair-sched", "vgdb", "time-stamp"),
    *("max-threads", "max-stackframe", "main-stacksize", "child-silent-after-fork", "keep-debuginfo", "error-limit"),
    *("error-exitcode", "run-libc-freeres", "run-cxx-freeres", "sim-hints", "soname-synonyms", "fullpath-after"),
)


def _setting(flag: str, field: str, help_text: str, **details: Any) -> Callable[[_Command], _Command]:
    default = Settings._field_defaults[field]
    if isinstance(default, bool) and not details.get("is_flag"):
        details |= {"type": click.BOOL, "metavar": "yes|no"}
        default = "yes" if default else "no"
    return click.option(flag, field, default=default, show_default=bool(default), help=help_text, **details)


def _sample_bytes(text: str | int) -> int:
    try:
        size_bytes = parse_bytes(str(text))
    except HeapsnapError as error:
        raise click.BadParameter(str(error)) from error
    if size_bytes and not _LEAST_SAMPLE_BYTES <= size_bytes <= _MOST_SAMPLE_BYTES:
        raise click.BadParameter(f"{text!r} is not from {_LEAST_SAMPLE_BYTES} bytes to {_MOST_SAMPLE_BYTES >> 20}M.")
    return size_bytes


def _split_at_commas(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern for text in lists for pattern in text.split(","))


def recording_options(command: _Command) -> _Command:
    options: list[Callable[[_Command], _Command]] = [
        _setting("--depth", "depth", "Keep so many innermost frames.", type=click.IntRange(1, MAX_DEPTH), metavar="N"),
        _setting("--native", "native", "Show C frames among Python's.", is_flag=True),
        _setting(
            "--sample",
            "sample_bytes",
            "Record one allocation for each so many bytes, such as 128K, and estimate the rest.",
            type=_sample_bytes,
            metavar="SIZE",
        ),
        _setting(
            "--holders",
            "holders",
            "When to find what keeps memory alive, and what is lost; always also scans as the heap grows.",
            type=click.Choice(["end", "always", "no"]),
        ),
        _setting(
            "--tracer",
            "tracer",
            "How to see Python's objects; tracemalloc is slower, and works in any CPython.",
            type=click.Choice(["hooks", "tracemalloc"]),
        ),
        _setting(
            "--time-unit",
            "time_unit",
            "Space snapshots by bytes allocated and freed, milliseconds or instructions.",
            type=click.Choice(["B", "ms", "i"]),
        ),
        _setting(
            "--max-snapshots",
            "max_snapshots",
            "Keep at most so many, besides named ones.",
            type=click.IntRange(MIN_SNAPSHOTS, MAX_SNAPSHOTS),
            metavar="N",
        ),
        _setting(
            "--max-stacks",
            "max_stacks",
            "Past so many distinct stacks in a process, cut new ones shorter.",
            type=click.IntRange(100, MOST_STACKS),
            metavar="N",
        ),
        _setting(
            "--alloc-fn", "alloc_fns", "Charge this function's blocks to its callers.", metavar="NAME", multiple=True
        ),
        _setting("--ignore-fn", "ignore_fns", "Leave this function's own blocks out.", metavar="NAME", multiple=True),
        _setting("--no-source", "no_source", "Leave all source text and arguments out of the profile.", is_flag=True),
        _setting(
            "--allocator",
            "allocators",
            "Count an allocator's blocks, given its functions: 'get(pool, size) put(pool, block) reset(pool)'.",
            metavar="FUNCTIONS",
            multiple=True,
        ),
        _setting("--trace-children", "trace_children", "Record the processes that the program starts."),
        _setting(
            "--trace-children-skip",
            "skip_children",
            "Leave out programs whose path or name matches, and all that they start.",
            metavar="GLOB,...",
            multiple=True,
            callback=_split_at_commas,
        ),
        _setting("--heap", "heap", "Count heap blocks."),
        _setting(
            "--heap-admin", "heap_admin_bytes", "Extra bytes for each block.", type=click.IntRange(0, 1024), metavar="N"
        ),
        _setting(
            "--alignment", "alignment_bytes", "What blocks are padded to.", type=click.IntRange(8, 4096), metavar="N"
        ),
        _setting("--stacks", "stacks", "Also count thread stacks, as they are at each allocation and free."),
        _setting("--pages-as-heap", "pages_as_heap", "Count mapped pages instead of blocks."),
        # So that `heapsnap run` can take the place of `valgrind` in a script.
        click.option("--tool", type=click.Choice(["massif"]), hidden=True, expose_value=False),
        click.option("-v", "--verbose", count=True, hidden=True, expose_value=False),
        *(click.option(f"--{name}", hidden=True, expose_value=False, multiple=True) for name in _VALGRIND_ONLY),
        click.option(
            "--peak-inaccuracy",
            type=click.FloatRange(0, 100),
            metavar="PERCENT",
            expose_value=False,
            help="Accepted; the peak is always exact.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
