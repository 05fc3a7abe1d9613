"""The `heapsnap` command. Each subcommand is the `command` of the file that has its name, imported on use."""

import importlib
import os
from typing import Any

import click

from heapsnap.errors import HeapsnapError

COMMANDS = (
    "run",
    "print",
    "top",
    "diff",
    "check",
    "plot",
    "html",
    "export",
    "snapshot",
    "live",
    "merge",
    "recover",
    "events",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HeapsnapError as error:
            click.echo(f"heapsnap: {error}", err=True)
            ctx.exit(error.exit_status)


def _print_include_dir(ctx: click.Context, param: click.Parameter, is_wanted: bool) -> None:
    if is_wanted and not ctx.resilient_parsing:
        import heapsnap_ext

        click.echo(os.path.join(heapsnap_ext.__path__[0], "include"))
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="heapsnap")
@click.option(
    "--include-dir",
    is_flag=True,
    expose_value=False,
    callback=_print_include_dir,
    help="Print the folder that holds heapsnap.h, and exit.",
)
def main() -> None:
    """Find out which code holds a program's memory.

    \b
    Example:
      heapsnap run ./prog arg
      heapsnap print out.hs
    """
