"""The private folder in which a run's processes keep their state, and which outlives a killed heapsnap.

It has a secret name and stands inside another, so that it can be opened to a run's processes that change their user.
"""

from __future__ import annotations

import errno
import fcntl
import marshal
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from heapsnap.collect import proc
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import preload_checks, questions, state_file

ROOT_VARIABLE = "HEAPSNAP_STATE_DIR"
RUN_FILE, ARCHIVE_FILE, STATE_SUFFIX = "run", "archive", ".state"
_PREFIX = "heapsnap-"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_SHARED_MEMORY = "/dev/shm"
_ROOMY_BYTES = 1 << 30  # containers get 64 MB of shared memory by default
_MOST_PATH_BYTES = 400
_PULSE_PATIENCE_S = 0.5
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
    mappings_keep_locks: bool  # in the run's folder; see liveness.py


class StateFolder:
    shared_page: questions.SharedPage  # for the supervisor, from `create` on

    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def create(cls) -> StateFolder:
        root = _choose_root()
        path = os.path.join(os.path.abspath(root), f"{_PREFIX}{os.urandom(8).hex()}", os.urandom(12).hex())
        if len(os.fsencode(path)) > _MOST_PATH_BYTES:
            advice = f"set {ROOT_VARIABLE} to another folder"
            raise HeapsnapError(f"The path of {root!r} is too long to hold the run's state; {advice}.")
        folder = cls(path)
        with folder._setting_up():
            for each in (os.path.dirname(path), path):
                os.mkdir(each, 0o700)
                os.chmod(each, 0o700)  # whatever the umask
            with folder._new_file(state_file.CONFIG_FILE) as file:
                file.write(bytes(questions.SHARED_BYTES))
                file.flush()
                _try_lock(file.fileno(), fcntl.LOCK_EX)
                folder.shared_page = questions.SharedPage(file.fileno())
        return folder

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.remove()
            reason = f"{str(error.strerror).lower()}; set {ROOT_VARIABLE} to another folder"
            raise HeapsnapError(f"Cannot keep state in {self.path.rsplit('/', 2)[0]!r}: {reason}.") from error

    def _new_file(self, name: str) -> BinaryIO:
        descriptor = os.open(self.file(name), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.fchmod(descriptor, 0o600)
        return open(descriptor, "wb")

    def mappings_keep_locks(self) -> bool:
        """`create` has locked a file, mapped it and closed it, as each process will."""
        with self._setting_up(), open(self.file(state_file.CONFIG_FILE), "rb") as file:
            return is_locked(file.fileno())

    @classmethod
    def abandoned(cls) -> list[StateFolder]:
        """This user's folders whose heapsnap is gone, oldest first."""
        outer = [path for root in dict.fromkeys(_roots()) for path in _paths_in(root, _PREFIX)]
        folders = [cls(path) for folder in outer if _is_own(folder) for path in _paths_in(folder)]
        times = {}
        for folder in folders:
            with suppress(OSError):
                status = os.stat(folder.file(RUN_FILE))
                if status.st_size and not folder.is_supervised():
                    times[folder] = status.st_mtime_ns
        return sorted(times, key=times.__getitem__)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def begin(self, run: Run) -> None:
        """Writes what the processes and other readers need. The run's file stays locked while this process lives."""
        with self._setting_up():
            with open(self.file(state_file.CONFIG_FILE), "r+b") as config:
                config.write(run.settings.for_core(run.root_pid))
            self._new_file(ARCHIVE_FILE).close()
            with self._new_file(RUN_FILE) as file:
                _try_lock(os.dup(file.fileno()), fcntl.LOCK_EX)
                file.write(marshal.dumps((state_file.MAGIC, tuple(run.settings), run[1:])))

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
            could_lock = _try_lock(file.fileno(), fcntl.LOCK_SH)
            return self._has_pulse() if could_lock is None else not could_lock
        return False

    def _has_pulse(self) -> bool:
        before = proc.read(self.file(state_file.CONFIG_FILE))
        time.sleep(_PULSE_PATIENCE_S)
        return proc.read(self.file(state_file.CONFIG_FILE)) != before

    def add_state(self, pid: int) -> str:
        """An empty file, for a process that cannot make its own. Returns its name."""
        self._new_file(name := f"{pid}-{time.monotonic_ns()}{STATE_SUFFIX}").close()
        return name

    def remove_state(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self.file(name))

    def state_names(self) -> list[str]:
        return [name for name in self._names() if name.endswith(STATE_SUFFIX)]

    @contextmanager
    def opened_state(self, name: str) -> Iterator[int | None]:
        """None if it is gone, or no file that we can read: a process of another user may have put anything there."""
        try:
            file = os.open(self.file(name), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ELOOP, errno.EISDIR, errno.ENXIO, errno.EACCES):
                raise
            file = None
        try:
            yield file
        finally:
            if file is not None:
                os.close(file)

    def noted_unrecordable(self) -> list[tuple[int, str]]:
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
                with suppress(OSError), self.opened_state(name) as file:
                    if file is not None:
                        state_file.detach(file)
                with suppress(OSError):
                    os.unlink(self.file(name))
            with suppress(OSError):
                os.rmdir(self.path)
                os.rmdir(os.path.dirname(self.path))
                return


def describe_run(
    folder: StateFolder, settings: Settings, command: Sequence[str], options: Sequence[str], root_pid: int, output: str
) -> Run:
    """One that begins now, here."""
    directory = ""
    with suppress(FileNotFoundError):
        directory = os.getcwd()
    ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return Run(
        settings=settings,
        command=tuple(command),
        options=tuple(options),
        directory=directory,
        output=output,
        host=os.uname().nodename,
        rank=next((int(rank) for rank in ranks if rank.isdecimal()), None),
        root_pid=root_pid,
        started_ns=time.monotonic_ns(),
        started_unix_ns=time.time_ns(),
        mappings_keep_locks=folder.mappings_keep_locks(),
    )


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


def _try_lock(file: int, kind: int) -> bool | None:
    """None on a file system without locks. Only the first to lock a new file, for itself, may wait."""
    try:
        fcntl.flock(file, kind | (fcntl.LOCK_NB if kind == fcntl.LOCK_SH else 0))
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def is_locked(file: int) -> bool:
    if could_lock := _try_lock(file, fcntl.LOCK_SH):
        fcntl.flock(file, fcntl.LOCK_UN)  # a new process may be waiting to lock it
    return could_lock is False


def _roots() -> list[str]:
    """Where state may be, the best first."""
    if named := os.environ.get(ROOT_VARIABLE):
        return [named]
    return [*filter(None, (_SHARED_MEMORY, os.environ.get("TMPDIR"), "/tmp", "/var/tmp"))]


def _choose_root() -> str:
    """The first with plenty of room, or else the one with the most."""
    return max(_roots(), key=lambda root: min(_free_bytes(root), _ROOMY_BYTES))


def _free_bytes(root: str) -> int:
    with suppress(OSError):
        status = os.statvfs(root)
        return status.f_bavail * status.f_frsize * os.access(root, os.W_OK | os.X_OK)
    return 0
