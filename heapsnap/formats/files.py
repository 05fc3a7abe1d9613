"""Writes files so that nothing is lost: whole or not at all, and never over something of another kind."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from heapsnap.errors import HeapsnapError
from heapsnap.formats.signatures import HEAD_BYTES, Kind, kind_of

if TYPE_CHECKING:
    from heapsnap.model import Profile

Path = str | os.PathLike[str]
DEFAULT_NAME = "out.hs"


def check_destination(path: Path, kind: Kind = "hs") -> None:
    """Raises unless a profile of this kind can be written there, over nothing but an empty file or another such."""
    _check_writable(path)
    if _existing_kind(path) not in (None, kind):
        what = "a heapsnap profile" if kind == "hs" else "a Massif file"
        raise HeapsnapError(f"{os.fspath(path)!r} exists and is not {what}; choose another name or remove it.")


def check_report_destination(path: Path, inputs: Iterable[Path] = (), kind: Kind = "other") -> None:
    """Raises unless a report can be written there without replacing an input, or a profile of another kind."""
    _check_writable(path)
    check_not_an_input(path, inputs)
    if _existing_kind(path) not in (None, "other", kind):
        raise HeapsnapError(f"{os.fspath(path)!r} is a profile, which a report may not replace; choose another name.")


def check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if os.path.isfile(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise HeapsnapError(f"{os.fspath(path)!r} is also an input; choose another name for the output.")


def check_default_destination() -> None:
    """Raises unless `save_default` can write to the current folder."""
    with _reporting(DEFAULT_NAME), _temporary_beside(DEFAULT_NAME):
        pass


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole. A link is followed; a device or pipe is written to."""
    with _reporting(path):
        if _is_stream(path):
            with open(path, "ab") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        with _temporary_beside(target) as file:
            with suppress(OSError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.close()
            os.replace(file.name, target)


def save_default(profile: Profile) -> str:
    """Saves as out.hs and returns the name. An earlier one becomes out.N.hs, even with many writers at once."""
    from heapsnap.formats import hs

    with _reporting(DEFAULT_NAME), _temporary_beside(DEFAULT_NAME) as file:
        hs.write(profile, file)
        file.close()
        while not _publish(file.name, DEFAULT_NAME):
            numbered = _reserve_numbered_name()
            try:
                if not stat.S_ISREG(os.lstat(DEFAULT_NAME).st_mode) or _kind_of_file(DEFAULT_NAME) not in (None, "hs"):
                    os.replace(file.name, numbered)  # not ours to move: Haskell's sources end in .hs too
                    return numbered
                os.replace(DEFAULT_NAME, numbered)
            except FileNotFoundError:  # another writer moved it first
                os.unlink(numbered)
    return DEFAULT_NAME


def _publish(source: str, target: str) -> bool:
    """Gives the file a second name, unless that is taken."""
    try:
        try:
            os.link(source, target)
        except FileExistsError:
            raise
        except OSError:  # FAT and some network file systems have no hard links
            with open(source, "rb") as original, open(target, "xb") as copy:
                copy.write(original.read())
    except FileExistsError:
        return False
    return True


def _reserve_numbered_name() -> str:
    number = max(
        (int(match[1]) for name in os.listdir() if (match := re.fullmatch(r"out\.(\d+)\.hs", name))), default=0
    )
    while True:
        number += 1
        with suppress(FileExistsError), open(f"out.{number}.hs", "xb") as file:
            return file.name


def _check_writable(path: Path) -> None:
    name = os.fspath(path)
    if not name:
        raise HeapsnapError("The output's name is empty; give a file name.")
    if os.path.isdir(name) or name.endswith("/"):
        raise HeapsnapError(f"{name!r} is a folder; give a file name.")
    if os.path.exists(name) and not os.access(name, os.W_OK):
        raise HeapsnapError(f"Cannot write {name!r}: it is read-only.")
    with _reporting(name):
        if not _is_stream(name):
            with _temporary_beside(os.path.realpath(name)):
                pass


def _is_stream(path: Path) -> bool:
    # A descriptor's name may lead to a regular file, which the shell has opened and may be appending to.
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return False


def _existing_kind(path: Path) -> Kind | None:
    """None where writing would destroy nothing."""
    with _reporting(path), suppress(FileNotFoundError):
        return None if _is_stream(path) else _kind_of_file(path)
    return None


def _kind_of_file(path: Path) -> Kind | None:
    with open(path, "rb") as file:
        head = file.read(HEAD_BYTES)
    return kind_of(head) if head else None


@contextmanager
def _temporary_beside(path: str) -> Iterator[BinaryIO]:
    # Not tempfile: its files are private, and a result should follow the umask.
    name = os.path.join(os.path.dirname(path), f".heapsnap-{os.urandom(8).hex()}.tmp")
    try:
        with open(name, "xb") as file:
            yield file
    finally:
        with suppress(OSError):
            os.unlink(name)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or str(error)
        raise HeapsnapError(f"Cannot write {os.fspath(path)!r}: {reason[:1].lower()}{reason[1:]}.") from error
