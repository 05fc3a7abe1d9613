"""`heapsnap events`"""

import click


@click.command("events")
def command() -> None:
    """List what heapsnap.Counters can count on this machine.

    \b
    Example:
      heapsnap events
    """
    from heapsnap.api.events import Event
    from heapsnap.api.perf_events import UnavailableEventError, check_available

    rows = [("Event", "Code", "Kind", "Available", "Counts")]
    missing: dict[str, list[str]] = {}
    for event in Event:
        available = "yes"
        try:
            check_available(event)
        except UnavailableEventError as error:
            available = "no"
            missing.setdefault(error.cause, []).append(str(event))
        rows.append((str(event), str(event.code), str(event.kind), available, event.description))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    for cause, names in missing.items():
        click.echo(f"\nNo {' or '.join(names)}: {cause}.")
