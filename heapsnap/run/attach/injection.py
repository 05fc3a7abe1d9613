"""Loads the core into a running process, and starts and stops it there."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import heapsnap_ext
from heapsnap.collect import proc
from heapsnap.collect.answers import Asker, plan_patches
from heapsnap.collect.state_folder import StateFolder
from heapsnap.run.attach.borrowed_thread import BorrowedThread
from heapsnap.run.attach.memory import Module, read_mappings, read_modules
from heapsnap.run.attach.safe_places import with_borrowed_thread
from heapsnap.run.attach.target import RESTART_ADVICE, Target
from heapsnap_ext.collect import state_file

LIBRARY = os.path.join(os.path.dirname(heapsnap_ext.__file__), "libheapsnap_attached.so")
_OPENAT, _CLOSE, _SOCKETPAIR, _RECVMSG, _PIDFD_GETFD = 257, 3, 53, 47, 438
_CURRENT_FOLDER = -100
_PRIVATE_DLOPEN = 0x80000000  # what the C library's own dlopen passes, before glibc 2.34
_IDENTITY_BYTES = 1024  # a library's first bytes include its build id
_POSTPONED = b"!"  # see core/allocators/plans.h
_MOST_TRIES = 200
_FAILURES = {
    errno.ENOSPC: "found no room for heapsnap's state; raise its limits, or set HEAPSNAP_STATE_DIR to another folder",
    errno.EPERM: f"may not change where its calls of malloc go; {RESTART_ADVICE}",
    errno.EAGAIN: "kept its threads inside an allocator; try again",
}


class Planner:
    """Plans the patches for built-in allocators, which can take seconds, while no thread is borrowed."""

    def __init__(self) -> None:
        self.is_postponing = False
        self._postponed: dict[bytes, Asker] = {}
        self._plans: dict[bytes, bytes | None] = {}

    def answer(self, asker: Asker, question: bytes) -> bytes | None:
        if question in self._plans:
            return self._plans[question]
        if not self.is_postponing:
            return plan_patches(asker, question)
        self._postponed[question] = asker
        return _POSTPONED

    def catch_up(self) -> None:
        while self._postponed:
            question, asker = self._postponed.popitem()
            self._plans[question] = plan_patches(asker, question)


def start_recording(target: Target, folder: StateFolder, planner: Planner) -> str:
    """Returns the name of the process's state file."""
    core = _loaded_core(target) or _load_core(target)
    name = folder.add_state(proc.own_pid(target.pid))
    files = {folder.file(state_file.CONFIG_FILE): os.O_RDONLY, folder.file(name): os.O_RDWR}

    def start(thread: BorrowedThread) -> int:
        with _opened_within(thread, files) as descriptors:
            return _call_core(thread, core, "heapsnap_attach", *descriptors)

    try:
        _keep_trying(target, start)
        planner.is_postponing = True
        while _keep_trying(target, lambda thread: _call_core(thread, core, "heapsnap_go_on")) == errno.EINPROGRESS:
            planner.catch_up()
    except BaseException:
        with folder.opened_state(name) as file:
            if file is not None:
                state_file.detach(file)
        folder.remove_state(name)
        raise
    finally:
        planner.is_postponing = False
    return name


def stop_recording(target: Target) -> None:
    if core := _loaded_core(target):
        _keep_trying(target, lambda thread: _call_core(thread, core, "heapsnap_detach"))


def _keep_trying(target: Target, attempt: Callable[[BorrowedThread], int]) -> int:
    """Only the core can tell whether a thread that is outside its code is inside one of its hooks."""
    for _ in range(_MOST_TRIES):
        if (error := with_borrowed_thread(target, attempt)) != errno.EAGAIN:
            break
        time.sleep(0.001)
    if error in _FAILURES:
        target.refuse(_FAILURES[error])
    return error


def _call_core(thread: BorrowedThread, core: Module, name: str, *arguments: int) -> int:
    function, outcome = core.find(name), thread.place(struct.pack("i", errno.EAGAIN))
    assert function
    thread.call(function.address, outcome, *arguments, signals_its_end=True)
    return thread.target.memory.unpack("i", outcome)[0]


def _loaded_core(target: Target) -> Module | None:
    identity = proc.read(LIBRARY, _IDENTITY_BYTES)
    cores = (module for module in target.modules if module.find("heapsnap_attach"))
    return next((core for core in cores if target.memory.read(core.start, _IDENTITY_BYTES) == identity), None)


def _load_core(target: Target) -> Module:
    """It stays for good, since a thread may be in it at any time."""
    dlopen = target.symbol("dlopen", "__libc_dlopen_mode")
    mode = os.RTLD_NOW | os.RTLD_NODELETE | (0 if target.libc.find("dlopen") else _PRIVATE_DLOPEN)

    def load(thread: BorrowedThread) -> None:
        if _can_open(thread):
            thread.call(dlopen.address, thread.place(os.fsencode(LIBRARY) + b"\0"), mode)
        if not _has_mapped_core(thread):
            with _opened_within(thread, {LIBRARY: os.O_RDONLY}) as (descriptor,):
                # The loader knows a library by its name, so this one is spelled as the program's own will not be.
                thread.call(dlopen.address, thread.place(b"/proc/thread-self/./fd/%d\0" % descriptor), mode)

    with_borrowed_thread(target, load)
    target.modules = read_modules(target.memory, read_mappings(target.living_thread()))
    if not (core := _loaded_core(target)):
        target.refuse(
            f"could not load {LIBRARY!r}, which must be readable by all and built for a glibc as old as its own"
        )
    return core


def _can_open(thread: BorrowedThread) -> bool:
    descriptor = _open_by_path(thread, LIBRARY, os.O_RDONLY)
    return descriptor >= 0 and not thread.system_call(_CLOSE, descriptor)


def _has_mapped_core(thread: BorrowedThread) -> bool:
    return os.fsencode(LIBRARY) + b"\n" in proc.read(f"/proc/{thread.id}/maps")


@contextmanager
def _opened_within(thread: BorrowedThread, files: dict[str, int]) -> Iterator[list[int]]:
    """The process's own descriptors for files of ours, each opened with its flags."""
    descriptors: list[int] = []
    try:
        for path, flags in files.items():
            descriptor = _open_by_path(thread, path, flags)
            descriptors.append(descriptor if descriptor >= 0 else _send_file(thread, path, flags))
        yield descriptors
    finally:
        for descriptor in descriptors:
            thread.system_call(_CLOSE, descriptor)


def _open_by_path(thread: BorrowedThread, path: str, flags: int) -> int:
    """Negative if the process has another user or another view of the files."""
    with suppress(OSError):
        if os.path.samefile(path, f"/proc/{thread.id}/root{path}"):
            name = thread.place(os.fsencode(path) + b"\0")
            return thread.system_call(_OPENAT, _CURRENT_FOLDER, name, flags | os.O_CLOEXEC)
    return -1


def _send_file(thread: BorrowedThread, path: str, flags: int) -> int:
    """The process makes a pair of sockets, and this one takes one end and sends the descriptor through it."""
    target, pair = thread.target, thread.place(bytes(8))
    if (error := thread.system_call(_SOCKETPAIR, socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_CLOEXEC, 0, pair)) < 0:
        target.refuse(f"cannot take heapsnap's files: {os.strerror(-error).lower()}")
    sending, receiving = target.memory.unpack("2i", pair)
    try:
        with _taken_socket(target, sending) as sender, open(os.open(path, flags), "rb") as file:
            socket.send_fds(sender, [b""], [file.fileno()])
        control = thread.place(bytes(control_bytes := socket.CMSG_SPACE(4)))
        message = thread.place(struct.pack("7Q", 0, 0, 0, 0, control, control_bytes, 0))
        thread.system_call(_RECVMSG, receiving, message, socket.MSG_CMSG_CLOEXEC | socket.MSG_DONTWAIT)
        length, _, _, descriptor = target.memory.unpack("Q3i", control)
        if length != socket.CMSG_LEN(4):
            target.refuse("cannot take heapsnap's files: it has too many open, or a security policy forbids it")
        return descriptor
    finally:
        thread.system_call(_CLOSE, sending)
        thread.system_call(_CLOSE, receiving)


def _taken_socket(target: Target, descriptor: int) -> socket.socket:
    with suppress(OSError, AttributeError):
        process = os.pidfd_open(target.pid)
        taken = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_PIDFD_GETFD, process, descriptor, 0)))
        os.close(process)
        if taken >= 0:
            return socket.socket(fileno=taken)
    target.refuse(
        "cannot reach heapsnap's files, which before Linux 5.6 takes its own user and container; attach there"
    )
