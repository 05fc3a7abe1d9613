"""`heapsnap attach`."""

from __future__ import annotations

import re
from typing import Any

import click

from heapsnap.cli import options
from heapsnap.cli.run_options import recording_options
from heapsnap.cli.saving import save_and_report, warn
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap.run.outputs import Outputs
from heapsnap_ext.base.malloc_tuning import expect_large_arrays

_UNITS_S = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600}
# These are about how a program starts.
_ONLY_FOR_RUN = ("trace_children", "skip_children", "tracer", "pages_as_heap")


def _seconds(text: str) -> float:
    parts = re.fullmatch(r"(\d+(?:\.\d*)?) ?([a-z]*)", text)
    if not parts or parts[2] not in _UNITS_S:
        raise click.BadParameter(f"{text!r} is not a time such as 500ms, 30s, 5m or 2h.")
    return float(parts[1]) * _UNITS_S[parts[2]]


class _AttachCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = tuple(args)
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [param for param in super().get_params(ctx) if param.name not in _ONLY_FOR_RUN]


@click.command("attach", cls=_AttachCommand)
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@click.option(
    "--for", "duration_s", type=_seconds, metavar="TIME", help="Stop after so long, such as 30s.  [default: at Ctrl-C]"
)
@click.option("-o", "--output", type=options.ANY_PATH, metavar="FILE", help="Where it goes.  [default: out.hs]")
@click.option("--children", is_flag=True, help="Also record its descendants, such as a service's workers.")
@click.option("-q", "--quiet", is_flag=True, help="Say nothing but errors.")
@recording_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    pid: int,
    duration_s: float | None,
    output: str | None,
    children: bool,
    quiet: bool,
    **recording: Any,
) -> None:
    """Record a process that is running already, and leave it running.

    It records until the time is up, Ctrl-C, or the process's end. `live` and `snapshot` work meanwhile.

    \b
    Examples:
      heapsnap attach 4242 --for=30s
      heapsnap attach --children -o workers.hs $(cat gunicorn.pid)
    """
    from heapsnap.run.attach.attachment import Attachment

    settings = Settings(**recording, trace_children=children)
    settings.check()
    if settings.time_unit == "i":
        raise HeapsnapError("--time-unit=i needs `heapsnap run`; choose B or ms.")
    outputs = Outputs(output)
    attachment = Attachment(settings, pid, [word for word in ctx.meta["arguments"] if word != str(pid)])
    attachment.start(outputs.check)
    if not quiet:
        warn(f"Recording process {pid}; Ctrl-C ends the recording and leaves the process running.")
    expect_large_arrays()
    attachment.wait(float("inf") if duration_s is None else duration_s)
    for sentence in attachment.warnings:
        warn(sentence)
    if not save_and_report(attachment, outputs, quiet=quiet):
        raise HeapsnapError(f"There is no profile: the state of process {pid} was lost.")
