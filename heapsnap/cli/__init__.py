"""The `heapsnap` command. Each subcommand is the `command` of the file that has its name, imported on use."""

import importlib
import os
from typing import Any

import click

from heapsnap.errors import HeapsnapError

COMMANDS = (
    "run",
    "attach",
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
    "symbolize",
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise HeapsnapError(f"There is no command {args[0]!r}; {_advice(args[0])}.")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HeapsnapError as error:
            click.echo(f"heapsnap: {error}", err=True)
            ctx.exit(error.exit_status)


def _advice(word: str) -> str:
    """Other profilers take a program or a file with no command before it."""
    import difflib
    import shutil

    from heapsnap.text import printable

    if word.endswith(".hs") or "massif.out" in word:
        return f"`heapsnap print {printable(word)}` shows that profile"
    if os.path.isfile(word) or shutil.which(word):
        return f"`heapsnap run {printable(word)}` records that program"
    similar = difflib.get_close_matches(word.lower(), COMMANDS, 1)
    return f"try `heapsnap {similar[0]}`" if similar else "`heapsnap --help` lists the commands"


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
