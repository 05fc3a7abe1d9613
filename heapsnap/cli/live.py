"""`heapsnap live`"""

import gc

import click

from heapsnap.cli import text_options


@click.command("live")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@click.option(
    "--interval",
    "interval_s",
    type=click.FloatRange(0.05, 3600),
    metavar="SECONDS",
    default=1.0,
    show_default=True,
    help="The time between updates.",
)
@text_options.focus_options
def command(pid: int, interval_s: float, focus: tuple[str, ...], hide: tuple[str, ...]) -> None:
    """Watch a running job's heap in the terminal.

    PID is that of `heapsnap run` or of any process that it traces. The job is neither stopped nor signalled.

    \b
    Example:
      heapsnap run ./server &
      heapsnap live $!
    """
    from heapsnap.reports.live_terminal import watch
    from heapsnap.run.live_run import LiveRun

    gc.enable()  # unlike the other commands, it may run for days
    watch(LiveRun(pid), interval_s, focus, hide)
