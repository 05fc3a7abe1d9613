"""A process to attach to: what it has loaded, and why it may have to be refused."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import NoReturn

from heapsnap.collect import proc
from heapsnap.errors import HeapsnapError
from heapsnap.run.attach.memory import Memory, Module, Symbol, read_mappings, read_modules
from heapsnap.run.attach.ptrace import TracedThread
from heapsnap_ext.collect import preload_checks

RESTART_ADVICE = "start it with `heapsnap run` instead"
_PTRACE_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_RIGHTS_ADVICE = "run heapsnap as root (in a container, with the capability SYS_PTRACE)"
_SIGNAL_RETURN = re.compile(rb"\x48\xc7\xc0\x0f\0\0\0\x0f\x05")  # mov $SYS_rt_sigreturn, %rax; syscall
_ERRNO_OFFSET_LOAD = re.compile(rb"\x48[\x8b\x03]\x05(....)", re.DOTALL)  # mov or add OFFSET(%rip), %rax


class RefusalError(HeapsnapError):
    """The process runs on as it was."""


@contextmanager
def opened_target(pid: int, patience_s: float = 10) -> Iterator[Target]:
    """Every failure becomes a RefusalError, but for the ProcessLookupError of a process that ends or calls exec."""
    try:
        with closing((target := Target(pid, patience_s)).memory):
            yield target
    except ProcessLookupError:
        raise
    except OSError as error:
        raise RefusalError(
            f"Process {pid} cannot be traced: {str(error.strerror).lower()}; {RESTART_ADVICE}."
        ) from error


class Target:
    """Making one only reads the process."""

    def __init__(self, pid: int, patience_s: float) -> None:
        self.pid = pid
        self.patience_s = patience_s  # for a thread to come to a safe place
        self._check_status()
        try:
            thread = self.living_thread()
            self.memory = Memory(thread)
        except PermissionError:
            self.refuse_for_rights()
        self.mappings = read_mappings(thread)
        self.modules = read_modules(self.memory, self.mappings)
        libc, loader = (self._definer(name) for name in ("gnu_get_libc_version", "_rtld_global"))
        if not libc or not loader:
            self.memory.close()
            self.refuse("is statically linked, or not a 64-bit program of glibc's, so heapsnap cannot see its memory")
        self.libc, self.loader = libc, loader

    def refuse(self, rest_of_sentence: str) -> NoReturn:
        raise RefusalError(f"Process {self.pid} {rest_of_sentence}.")

    def _check_status(self) -> None:
        state, tracer, process = proc.status_fields(self.pid, b"State", b"TracerPid", b"Tgid")
        if not proc.identity(self.pid):
            raise RefusalError(f"There is no process {self.pid}.")
        if os.uname().machine != "x86_64":
            self.refuse(f"cannot be attached to, which works only on x86-64; {RESTART_ADVICE}")
        if int(process) != self.pid:
            self.refuse(f"is a thread; attach to its process, {int(process)}")
        if self.pid == os.getpid():
            self.refuse("is heapsnap itself")
        if int(tracer):
            self.refuse(f"is being traced by process {int(tracer)}; detach that debugger first")
        if state == b"T":
            self.refuse(f"is stopped; `kill -CONT {self.pid}` lets it go on")
        if b"shstk" in proc.read(f"/proc/{self.pid}/status").partition(b"\nx86_Thread_features:")[2].split(b"\n")[0]:
            self.refuse(f"has a shadow stack, which forbids calls from outside; {RESTART_ADVICE}")

    def refuse_for_rights(self) -> NoReturn:
        for thread in proc.thread_ids(self.pid):
            if tracer := int(proc.status_fields(thread, b"TracerPid")[0] or 0):
                self.refuse(f"is being traced by process {tracer}; detach that debugger first")
        scope = int(proc.read(_PTRACE_SCOPE) or 0)
        if scope >= 3:
            self.refuse(f"cannot be attached to while kernel.yama.ptrace_scope is {scope}; {RESTART_ADVICE}")
        if int(proc.status_fields(self.pid, b"Uid")[0] or 0) != os.geteuid():
            self.refuse(f"belongs to another user; {_RIGHTS_ADVICE}")
        if scope:
            remedy = "or `sudo sysctl kernel.yama.ptrace_scope=0`"
            self.refuse(f"is guarded by kernel.yama.ptrace_scope={scope}; {_RIGHTS_ADVICE}, {remedy}")
        self.refuse(f"does not let itself be traced; {_RIGHTS_ADVICE}")

    def check_seccomp(self, thread: TracedThread) -> None:
        """A filter may kill the process for a call that the core makes. One that heapsnap has too does not."""
        mode, count = proc.status_fields(thread.id, b"Seccomp", b"Seccomp_filters")
        if mode in (b"", b"0") or [mode, count] == proc.status_fields(os.getpid(), b"Seccomp", b"Seccomp_filters"):
            return
        filters = thread.seccomp_filters() if mode == b"2" else []
        if filters is None:
            self.refuse(f"has seccomp rules that only root on the host can check; attach as that, or {RESTART_ADVICE}")
        if not filters or not all(map(preload_checks.filter_allows_attaching, filters)):
            self.refuse(f"has seccomp rules that forbid heapsnap's system calls; {RESTART_ADVICE}")

    def living_thread(self) -> int:
        """The main thread may have ended."""
        for thread in proc.thread_ids(self.pid):
            if proc.status_fields(thread, b"State")[0] not in b"ZX":
                return thread
        raise ProcessLookupError

    def _definer(self, name: str) -> Module | None:
        return next((module for module in self.modules if module.find(name)), None)

    def symbol(self, *names: str) -> Symbol:
        """The first of these that the C library or the loader has."""
        for name in names:
            if found := self.libc.find(name) or self.loader.find(name):
                return found
        self.refuse(f"has a C library without {names[0]}; {RESTART_ADVICE}")

    @cached_property
    def signal_return(self) -> int:
        """The address of the code that signal handlers return to."""
        for mapping in self.libc.code:
            if found := _SIGNAL_RETURN.search(self.memory.read(mapping.start, mapping.end - mapping.start)):
                return mapping.start + found.start()
        self.refuse(f"has a C library that heapsnap does not know; {RESTART_ADVICE}")

    @cached_property
    def errno_offset(self) -> int:
        """From a thread's pointer. The function that returns errno's address loads it."""
        function = self.symbol("__errno_location").address
        with suppress(OSError):
            if found := _ERRNO_OFFSET_LOAD.search(self.memory.read(function, 32)):
                return self.memory.unpack(
                    "q", function + found.end() + int.from_bytes(found[1], "little", signed=True)
                )[0]
        self.refuse(f"has a C library that heapsnap does not know; {RESTART_ADVICE}")
