"""The `heapsnap` command. Each subcommand is the `command` of the file that has its name, imported on use."""

import importlib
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


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="heapsnap")
def main() -> None:
    """Find out which code holds a program's memory.

    \b
    Example:
      heapsnap run ./prog arg
      heapsnap print out.hs
    """
