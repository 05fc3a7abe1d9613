"""Makes profiles from the state that killed runs left behind."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import chdir, suppress

from heapsnap.collect.state_folder import Run, StateFolder
from heapsnap.errors import HeapsnapError

_SAVED_FILE = "saved"


def abandoned_runs() -> list[tuple[StateFolder, Run]]:
    """Oldest first. Those of other versions of heapsnap are left for them."""
    runs = []
    for folder in StateFolder.abandoned():
        with suppress(HeapsnapError):
            runs.append((folder, folder.read_run()))
    return runs


def runs_begun_here() -> list[tuple[StateFolder, Run]]:
    return [(folder, run) for folder, run in abandoned_runs() if run.directory == os.getcwd()]


def recover(output: str | None) -> Iterator[str]:
    """A sentence for each run. One that fails does not keep the others from being saved."""
    runs = runs_begun_here() or abandoned_runs()
    if not runs:
        for folder in StateFolder.abandoned():
            folder.read_run()  # it says what is wrong
        raise HeapsnapError("There is nothing to recover: no killed run of yours has left state on this machine.")
    failures = []
    for folder, run in runs if output is None else runs[-1:]:
        try:
            yield _recover_run(folder, run, output)
        except HeapsnapError as error:
            failures.append(str(error))
        except Exception as error:
            failures.append(f"The state in {folder.path!r} cannot be read ({error!r}); delete it to pass it by.")
    yield from failures[:-1]
    if failures:
        raise HeapsnapError(failures[-1])


def _recover_run(folder: StateFolder, run: Run, output: str | None) -> str:
    import shlex

    from heapsnap.collect.collector import Collector
    from heapsnap.formats import files
    from heapsnap.model import EndingKind
    from heapsnap.run.outputs import save_profile

    if output is not None:
        files.check_destination(output)
    profile, command = Collector(folder, run).profile(), shlex.join(run.command)
    if not profile:
        folder.remove()
        return f"The run of `{command}` had recorded nothing."
    with chdir(run.directory if output is None and os.path.isdir(run.directory) else "."):
        name = os.path.abspath(save_profile(profile, output or _saved_earlier(folder) or _unclaimed(run)))
    if any(process.ending.kind == EndingKind.RUNNING for process in profile.processes):
        if output is None or name == os.path.normpath(os.path.join(run.directory, run.output)):
            _note_saved(folder, name)
        return f"Saved `{command}` as {name}; it is still running, so recover it again once it has ended."
    folder.remove()
    return f"Saved `{command}` as {name}."


def _note_saved(folder: StateFolder, path: str) -> None:
    with suppress(OSError), open(folder.file(_SAVED_FILE), "wb") as file:
        file.write(b"%d %s" % (os.stat(path).st_mtime_ns, os.fsencode(path)))


def _saved_earlier(folder: StateFolder) -> str:
    """The file with an unfinished profile of this run, which the new one is to replace."""
    with suppress(OSError, ValueError), open(folder.file(_SAVED_FILE), "rb") as file:
        mtime_ns, path = file.read().split(b" ", 1)
        if os.stat(path).st_mtime_ns == int(mtime_ns):
            return os.fsdecode(path)
    return ""


def _unclaimed(run: Run) -> str:
    """The run's own output, unless its folder is gone or a later run has written there."""
    if not os.path.isdir(os.path.dirname(run.output) or "."):
        return ""
    with suppress(OSError):
        if os.stat(run.output).st_mtime_ns > run.started_unix_ns:
            return ""
    return run.output
