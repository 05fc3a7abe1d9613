"""Starts the program of a plain `heapsnap run` at once, so that it runs while the command line's code is imported."""

from __future__ import annotations

from collections.abc import Sequence

from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap.run.launch import resolve_command
from heapsnap.run.outputs import Outputs
from heapsnap.run.supervisor import Supervisor


def start_early(arguments: Sequence[str]) -> Supervisor | None:
    """`arguments` follow `run`. None if there are options besides -q and -o, or an error for the command to report."""
    count, output = 0, None
    while count < len(arguments) and arguments[count].startswith("-"):
        if arguments[count] in ("-q", "--quiet"):
            count += 1
        elif arguments[count] in ("-o", "--output") and count + 1 < len(arguments):
            count, output = count + 2, arguments[count + 1]
        else:
            return None
    try:
        supervisor = Supervisor(Settings(), resolve_command(arguments[count:], None), arguments[:count])
        supervisor.start(Outputs(output).check)
    except HeapsnapError:
        return None
    return supervisor
