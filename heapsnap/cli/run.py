"""`heapsnap run`."""

from __future__ import annotations

import importlib
from typing import Any

import click

from heapsnap.cli import options
from heapsnap.cli.run_options import MASSIF_OPTIONS, recording_options
from heapsnap.cli.saving import save_and_report, warn
from heapsnap.collect import unrecordable
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap.run.launch import let_go_of_streams, resolve_command
from heapsnap.run.outputs import Outputs
from heapsnap.run.signals import end_like
from heapsnap.run.supervisor import Supervisor, adopt_orphans
from heapsnap_ext.base.malloc_tuning import expect_large_arrays
from heapsnap_ext.collect import preload_checks

_FAILED = HeapsnapError.exit_status << 8  # as a wait status


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = tuple(args)
        # As with Python, all that follows -m MODULE is the module's.
        valued = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        index = 0
        while index < len(args) and args[index].startswith("-") and args[index] not in ("--", "-m"):
            index += 1 + (args[index] in valued)
        if args[index : index + 1] == ["-m"] and len(args) > index + 1:
            args = [*args[: index + 2], "--", *args[index + 2 :]]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        named = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for title, is_massif in (("Options", False), ("More of Massif's options", True)):
            params = (param for param in named if (param.opts[0] in MASSIF_OPTIONS) == is_massif)
            with formatter.section(title):
                formatter.write_dl([record for param in params if (record := param.get_help_record(ctx))])


@click.command("run", cls=_RunCommand, context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=options.ANY_PATH,
    metavar="FILE",
    help="Where the profile goes; %p is the pid, %h the host and %q{VAR} a variable.  [default: out.hs]",
)
@click.option("-m", "module", metavar="MODULE", help="Run a Python module, with the python on the PATH.")
@click.option("-q", "--quiet", is_flag=True, help="Say nothing but errors.")
@click.option("--wait", is_flag=True, help="Also wait for the program's descendants.")
@recording_options
@click.option("--massif-out-file", type=options.ANY_PATH, metavar="FILE", help="Write Massif's format there.")
@options.threshold_option
@options.detailed_freq_option
@click.argument("words", metavar="PROGRAM [ARGUMENTS]...", nargs=-1, type=options.ANY_PATH)
@click.pass_context
def command(
    ctx: click.Context,
    /,
    words: tuple[str, ...],
    module: str | None,
    output: str | None,
    quiet: bool,
    wait: bool,
    massif_out_file: str | None,
    threshold: float,
    detailed_freq: int,
    **recording: Any,
) -> None:
    """Run a program and record its heap.

    Its input, output, signals and exit status pass through, and options after its name are its own.

    \b
    Examples:
      heapsnap run ./prog arg
      heapsnap run -o etl.hs python etl.py
      heapsnap run --sample=128K -m myservice
    """
    outputs = Outputs(output, massif_out_file, threshold, detailed_freq)
    supervisor: Supervisor | None = ctx.obj  # see early_start.py
    if not supervisor:
        settings, arguments = Settings(**recording), ctx.meta["arguments"]
        settings.check()
        own_options = [word for word in arguments[: len(arguments) - len(words)] if word != "--"]
        supervisor = Supervisor(settings, resolve_command(words, module), own_options)
        if wait:
            adopt_orphans()
        supervisor.start(outputs.check)
    program = supervisor.run.command
    let_go_of_streams(keeping=[path for path in (output, massif_out_file) if path])
    if supervisor.why_unrecordable:
        warn(unrecordable.warning(supervisor.why_unrecordable, program[0]))
    expect_large_arrays()
    late_modules = ["heapsnap.formats.hs", *([] if quiet else ["heapsnap.reports.summary"])]
    supervisor.wait(for_descendants=wait, meanwhile=lambda: [*map(importlib.import_module, late_modules)])

    try:
        has_profile = save_and_report(supervisor, outputs, quiet=quiet)
    except HeapsnapError as error:
        warn(str(error))
        end_like(supervisor.wait_status or _FAILED)
    if not has_profile:
        if not supervisor.why_unrecordable:
            warn(f"There is no profile: {program[0]!r} ended before heapsnap could start in it, or had no room.")
        # A sanitizer reports through the status, so that must not change.
        end_like(supervisor.wait_status or _FAILED * (supervisor.why_unrecordable != preload_checks.SANITIZER))
    end_like(supervisor.wait_status)
