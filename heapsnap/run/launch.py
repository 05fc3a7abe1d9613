"""Starts the program with the core preloaded, and otherwise as its caller would have."""

from __future__ import annotations

import errno
import os
import signal
import stat
from collections.abc import Sequence, Set
from contextlib import suppress
from typing import NoReturn

import heapsnap_ext
from heapsnap.collect import proc
from heapsnap.collect.state_folder import StateFolder
from heapsnap.collect.unrecordable import find_program
from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import preload_checks, state_file

LIBRARY = os.path.join(os.path.dirname(heapsnap_ext.__file__), preload_checks.LIBRARY_NAME)
_PYTHON_NAMES = ("python", "python3")


class CannotRunError(HeapsnapError):
    exit_status = 126


class NoProgramError(HeapsnapError):
    exit_status = 127


def resolve_command(words: Sequence[str], module: str | None) -> tuple[str, ...]:
    """A module, or a .py file that cannot run by itself, gets the Python on the PATH."""
    if module is not None:
        return (_python(), "-m", module, *words)
    if not words:
        raise HeapsnapError("Name a program to run, as in `heapsnap run ./prog arg`.")
    name = words[0]
    if name.lower().endswith(".py") and os.path.isfile(name):
        runs_itself = "/" in name and find_program(name) and proc.read(name, 2) == b"#!"
        return tuple(words) if runs_itself else (_python(), *words)
    if find_program(name):
        return tuple(words)
    if "/" not in name:
        advice = f"; write ./{name} for the file in this folder" if name and os.path.isfile(name) else ""
        raise NoProgramError(f"There is no program {name!r} on the PATH{advice}.")
    if not os.path.exists(name):
        raise NoProgramError(f"The program {name!r} does not exist.")
    raise CannotRunError(f"{name!r} is {'a folder, not a program' if os.path.isdir(name) else 'not executable'}.")


def _python() -> str:
    for name in filter(find_program, _PYTHON_NAMES):
        return name
    raise NoProgramError(
        "There is no `python` on the PATH; name an interpreter, as in `heapsnap run python3.13 app.py`."
    )


def traced_environment(folder: StateFolder, reason: int) -> dict[bytes, bytes]:
    """A program that the core would break gets its caller's environment."""
    environment = proc.environment(os.getpid()) or dict(os.environb)
    if preload_checks.forbids_preloading(reason):
        return environment
    library, spare = LIBRARY, folder.file(preload_checks.LIBRARY_NAME)
    if not os.geteuid() and not _is_public(library) and not os.statvfs(folder.path).f_flag & os.ST_NOEXEC:
        _copy_for_other_users(library, spare)
    if " " in library or ":" in library:  # which divide LD_PRELOAD
        with suppress(FileExistsError):
            os.symlink(library, spare)
        library = spare
    elif reason == preload_checks.STATIC and os.path.exists(spare):
        library = spare
    others = environment.get(b"LD_PRELOAD", b"").replace(b" ", b":").split(b":")
    others = [path for path in others if path and os.path.basename(os.fsdecode(path)) != preload_checks.LIBRARY_NAME]
    environment[b"LD_PRELOAD"] = b":".join([os.fsencode(library), *others])
    environment[state_file.STATE_VARIABLE.encode()] = os.fsencode(folder.path)
    return environment


def _is_public(path: str) -> bool:
    mode = os.stat(path).st_mode
    is_open = bool(mode & (stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH))
    return is_open and (path == "/" or _is_public(os.path.dirname(path)))


def _copy_for_other_users(source: str, target: str) -> None:
    with suppress(OSError), open(source, "rb") as original, open(partial := target + ".part", "xb") as copy:
        os.fchmod(copy.fileno(), 0o600)
        size_bytes = os.path.getsize(source)
        if os.sendfile(copy.fileno(), original.fileno(), 0, size_bytes) == size_bytes:
            os.rename(partial, target)
        else:
            os.unlink(partial)


def let_go_of_streams(keeping: Sequence[str]) -> None:
    """A pipe's other end must see it close when the program closes it. `keeping` has paths that may be /dev/fd/N."""
    if any(os.path.abspath(path).startswith(("/dev/", "/proc/")) for path in keeping):
        return
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(proc.inherited_descriptors()) - {2}:
        os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


class Child:
    """A process that has its pid already, and becomes the program once it is released."""

    def __init__(self, command: Sequence[str], environment: dict[bytes, bytes], mask: Set[int]) -> None:
        self._name = command[0]
        ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        gate, self._gate = os.pipe()
        self._errors, errors = os.pipe()
        try:
            self.pid = os.fork()
        except OSError as error:
            raise CannotRunError(f"Cannot run {self._name!r}: {str(error.strerror).lower()}.") from error
        if not self.pid:
            os.close(self._gate)
            _become(command, environment, mask, ignores_children, gate, errors)
        os.close(gate)
        os.close(errors)

    def release(self) -> None:
        with suppress(BrokenPipeError):  # it has been killed
            os.write(self._gate, b"!")
        os.close(self._gate)
        error = os.read(self._errors, 1)
        os.close(self._errors)
        if error:
            os.waitpid(self.pid, 0)
            if error[0] == errno.ENOENT:
                raise NoProgramError(f"Cannot run {self._name!r}: the interpreter or loader that it names is missing.")
            raise CannotRunError(f"Cannot run {self._name!r}: {os.strerror(error[0]).lower()}.")

    def cancel(self) -> None:
        os.close(self._gate)
        os.waitpid(self.pid, 0)


def _become(
    command: Sequence[str],
    environment: dict[bytes, bytes],
    mask: Set[int],
    ignores_children: bool,
    gate: int,
    errors: int,
) -> NoReturn:
    try:
        path = find_program(command[0]) or command[0]
        # Python changed these for itself.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.read(gate, 1):
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            try:
                os.execve(path, list(command), environment)
            except OSError as error:
                if error.errno == errno.ENOEXEC and b"\0" not in proc.read(path, 256):  # a script without #!
                    os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
                os.write(errors, bytes([error.errno or errno.ENOEXEC]))
    finally:
        os._exit(CannotRunError.exit_status)
