"""`heapsnap snapshot`."""

import click

from heapsnap.cli import options
from heapsnap.formats import files
from heapsnap_ext.base.malloc_tuning import expect_large_arrays


@click.command("snapshot")
@click.argument("pid", type=click.IntRange(min=1))
@click.option("-o", "--output", type=options.ANY_PATH, metavar="FILE", help="Where it goes.  [default: out.hs]")
@click.option("--holders", is_flag=True, help="Also find what keeps the memory alive, and its Python types.")
def command(pid: int, output: str | None, holders: bool) -> None:
    """Save the profile of a run that is going on.

    PID is heapsnap's or that of any process in the run. The profile has the processes that are alive.
    They get no signal, and run on.

    \b
    Example:
      heapsnap snapshot 4242 -o before.hs
      heapsnap snapshot 4242 -o after.hs
      heapsnap diff before.hs after.hs
    """
    from heapsnap.run.live_run import LiveRun
    from heapsnap.run.outputs import save_profile

    expect_large_arrays()
    if output is None:
        files.check_default_destination()
    else:
        files.check_destination(output)
    name = save_profile(LiveRun(pid).running_profile(with_holders=holders), output or "")
    if output is None:
        options.warn(f"Saved as {name}.")
