"""The private folder in which a run's processes keep their state, and which outlives a killed heapsnap.

It has a secret name and stands inside another, so that it can be opened to a run's processes that change their user.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import preload_checks, state_file

ROOT_VARIABLE = "HEAPSNAP_STATE_DIR"
RUN_FILE, ARCHIVE_FILE, STATE_SUFFIX = "run", "archive", ".state"
_PREFIX = "heapsnap-"
_SHARED_MEMORY = "/dev/shm"
_ROOMY_BYTES = 1 << 30  # containers get 64 MB of shared memory by default
_MOST_PATH_BYTES = 400
_LOADER_PATIENCE_S = 0.02  # for a program that was started just now, and is about to load the library


class Run(NamedTuple):
    """What a profile needs besides its processes' state."""

    settings: Settings
    command: tuple[str, ...]
    options: tuple[str, ...]
    directory: str
    output: str  # empty for the default name
    host: str
    rank: int | None
    root_pid: int
    started_ns: int  # by the monotonic clock, as the core's times are
    started_unix_ns: int


class StateFolder:
    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def create(cls) -> StateFolder:
        root = next(root for root in _roots() if root != _SHARED_MEMORY or _is_roomy(root))
        path = os.path.join(os.path.abspath(root), f"{_PREFIX}{os.urandom(8).hex()}", os.urandom(12).hex())
        advice = f"set {ROOT_VARIABLE} to another folder"
        if len(os.fsencode(path)) > _MOST_PATH_BYTES:
            raise HeapsnapError(f"The path of {root!r} is too long to hold the run's state; {advice}.")
        try:
            for folder in (os.path.dirname(path), path):
                os.mkdir(folder, 0o700)
                os.chmod(folder, 0o700)  # whatever the umask
        except OSError as error:
            raise HeapsnapError(f"Cannot keep state in {root!r}: {str(error.strerror).lower()}; {advice}.") from error
        return cls(path)

    @classmethod
    def abandoned(cls) -> list[StateFolder]:
        """This user's folders whose heapsnap is gone, oldest first."""
        outer = [path for root in dict.fromkeys(_roots()) for path in _paths_in(root, _PREFIX)]
        folders = [cls(path) for folder in outer if _is_own(folder) for path in _paths_in(folder)]
        times = {}
        for folder in folders:
            with suppress(OSError), open(folder.file(RUN_FILE), "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size and not is_locked(file.fileno()):
                    times[folder] = status.st_mtime_ns
        return sorted(times, key=times.__getitem__)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def begin(self, run: Run) -> None:
        """Writes what the processes and other readers need. The run's file stays locked while this process lives."""
        contents = {
            state_file.CONFIG_FILE: run.settings.for_core(run.root_pid),
            ARCHIVE_FILE: b"",
            RUN_FILE: marshal.dumps((state_file.MAGIC, tuple(run.settings), run[1:])),
        }
        try:
            for name, data in contents.items():
                with open(os.open(self.file(name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    os.fchmod(file.fileno(), 0o600)
                    if name == RUN_FILE:
                        fcntl.flock(os.dup(file.fileno()), fcntl.LOCK_EX)
                    file.write(data)
        except OSError as error:
            reason = f"{str(error.strerror).lower()}; set {ROOT_VARIABLE} to another folder"
            raise HeapsnapError(f"Cannot keep state in {self.path.rsplit('/', 2)[0]!r}: {reason}.") from error

    def read_run(self) -> Run:
        try:
            with open(self.file(RUN_FILE), "rb") as file:
                magic, settings, rest = marshal.load(file)
            if magic == state_file.MAGIC:
                return Run(Settings(*settings), *rest)
        except OSError as error:
            raise HeapsnapError(
                f"Cannot read the run's state in {self.path!r}: {str(error.strerror).lower()}."
            ) from error
        except (EOFError, ValueError, TypeError):
            pass
        raise HeapsnapError(f"The state in {self.path!r} is damaged, or from another version of heapsnap.")

    def is_supervised(self) -> bool:
        with suppress(OSError), open(self.file(RUN_FILE), "rb") as file:
            return is_locked(file.fileno())
        return False

    def state_names(self) -> list[str]:
        return [name for name in self._names() if name.endswith(STATE_SUFFIX)]

    def open_state(self, name: str) -> int:
        # A process of another user may have put anything there.
        return os.open(self.file(name), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)

    def noted_obstacles(self) -> list[tuple[int, str]]:
        """Each with the name of the program that met it."""
        noted = []
        for path in _paths_in(self.path, preload_checks.NOTE_PREFIX):
            with suppress(OSError, ValueError):
                noted.append((int(path.split("-")[-2]), os.readlink(path)))
        return sorted(noted)

    def _names(self) -> list[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self.path)
        return []

    def remove(self) -> None:
        """Processes that are still alive stop recording, and their descendants never start."""
        with suppress(OSError):
            os.unlink(self.file(state_file.CONFIG_FILE))
            library = os.lstat(self.file(preload_checks.LIBRARY_NAME))
            if library.st_mode & 0o004:  # in use, as a link or by other users
                time.sleep(_LOADER_PATIENCE_S)
        for _ in range(10):  # a process that has read the configuration may still be making its file
            for name in self._names():
                with suppress(OSError), open(self.open_state(name), "rb", buffering=0) as file:
                    state_file.detach(file.fileno())
                with suppress(OSError):
                    os.unlink(self.file(name))
            with suppress(OSError):
                os.rmdir(self.path)
                os.rmdir(os.path.dirname(self.path))
                return


def pid_of_state(name: str) -> int:
    """As the process itself knows it; 0 if the name is not the core's."""
    pid = name.partition("-")[0]
    return int(pid) if pid.isdecimal() else 0


def _paths_in(folder: str, prefix: str = "") -> list[str]:
    with suppress(OSError):
        return [os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(prefix)]
    return []


def _is_own(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_uid == os.geteuid()
    return False


def is_locked(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _roots() -> Iterator[str]:
    yield from filter(None, (os.environ.get(ROOT_VARIABLE), _SHARED_MEMORY, os.environ.get("TMPDIR"), "/tmp"))


def _is_roomy(root: str) -> bool:
    with suppress(OSError):
        status = os.statvfs(root)
        return status.f_bavail * status.f_frsize >= _ROOMY_BYTES and os.access(root, os.W_OK)
    return False
