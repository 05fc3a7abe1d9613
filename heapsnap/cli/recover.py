"""`heapsnap recover`."""

import click

from heapsnap.cli import options


@click.command("recover")
@click.option(
    "-o",
    "--output",
    type=options.ANY_PATH,
    metavar="FILE",
    help="Save the latest such run there.  [default: each run where it was meant to go]",
)
def command(output: str | None) -> None:
    """Make the profile of a run whose heapsnap was killed.

    It takes the runs that began in this folder or, if there are none, your others on this machine.

    \b
    Example:
      heapsnap recover
      heapsnap print
    """
    from heapsnap.run.recovery import recover

    for sentence in recover(output):
        options.warn(sentence)
