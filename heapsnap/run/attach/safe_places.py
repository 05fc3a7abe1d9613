"""Finds a thread at a place where it may call malloc and dlopen, because it is inside neither."""

from __future__ import annotations

import errno
import os
import random
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import TypeVar

from heapsnap.collect import proc
from heapsnap.run.attach.borrowed_thread import STACK_BYTES, BorrowedThread
from heapsnap.run.attach.memory import Mapping, read_mappings
from heapsnap.run.attach.ptrace import RESTARTS, Registers, Stop, TracedThread
from heapsnap.run.attach.shelter import sheltered
from heapsnap.run.attach.target import RESTART_ADVICE, Target, opened_target

_Result = TypeVar("_Result")
_LONGEST_PAUSE_S, _MAPPINGS_LAST_S = 0.0005, 0.1
_MOST_STACK_BYTES = 256 << 10  # to search for signal frames
_FUTEX_WAIT_BITSET, _FUTEX_COMMAND, _RECURSIVE_MUTEX, _WAIT_FOR_ALL = 9, 0x7F, 1, 0x100
_SAVED = struct.Struct("152x q 16x Q 120x Q")  # in a signal frame: rax, rip and the mask
_SYSCALL = b"\x0f\x05"


class _Call(IntEnum):
    """System calls of x86-64 that neither an allocator nor the loader makes, except as `_is_safe_call` checks."""

    READ, READV, PREAD, RECVFROM, RECVMSG, RECVMMSG, ACCEPT, ACCEPT4 = 0, 19, 17, 45, 47, 299, 43, 288
    WRITE, WRITEV, PWRITE, SENDTO, SENDMSG, SENDFILE = 1, 20, 18, 44, 46, 40
    POLL, PPOLL, SELECT, PSELECT, EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2 = 7, 271, 23, 270, 232, 281, 441
    NANOSLEEP, CLOCK_NANOSLEEP, RESTART, PAUSE, SIGSUSPEND, SIGTIMEDWAIT = 35, 230, 219, 34, 130, 128
    WAIT4, WAITID, FLOCK, FCNTL, SEMOP, SEMTIMEDOP, MSGRCV, MQ_RECEIVE = 61, 247, 73, 72, 65, 220, 70, 243
    IO_GETEVENTS, IO_URING_ENTER, FUTEX = 208, 426, 202


_CALLS = frozenset(_Call)
_WRITES = frozenset((_Call.WRITE, _Call.WRITEV, _Call.SENDTO, _Call.SENDMSG, _Call.SENDFILE))


def with_borrowed_thread(target: Target, work: Callable[[BorrowedThread], _Result]) -> _Result:
    """The work is `sheltered`. Raises RefusalError, or ProcessLookupError if the process ends or calls exec."""
    search = _Search(target)

    def borrow() -> _Result:
        with BorrowedThread(target, search.stop_at_safe_place()) as thread:
            return work(thread)

    return sheltered(borrow)


def call_in_process(pid: int, function_address: int) -> None:
    """Has one of the process's threads call `void function(void)`."""
    with opened_target(pid) as target:
        with_borrowed_thread(target, lambda thread: thread.call(function_address))


class _Search:
    def __init__(self, target: Target) -> None:
        self._target, self._memory = target, target.memory
        self._allocators = [module for module in target.modules if module.find("malloc") and module is not target.libc]
        # The unwinder runs under the loader's lock, and the vDSO is called from anywhere.
        others = [module for module in target.modules if module.find("_Unwind_Find_FDE") or module.path == "[vdso]"]
        others += [module for module in target.modules if module.find("heapsnap_attach")]
        self._unsafe = [target.libc, target.loader, *self._allocators, *others]
        self._loader_state, self._debug_state = target.symbol("_rtld_global"), target.symbol("_r_debug")
        self._syscall_function = target.symbol("syscall")
        names = ("sigprocmask", "pthread_sigmask", "kill")  # a signal may arrive just as these return
        self._signal_functions = [*filter(None, map(target.libc.find, names))]
        self._signal_return = target.signal_return.to_bytes(8, "little")
        self._mappings, self._mappings_read_s = target.mappings, time.monotonic()

    def stop_at_safe_place(self) -> TracedThread:
        # Time that is spent waiting for a processor does not count, so a loaded machine gets as many tries.
        start_s, paused_s = time.thread_time(), 0.0
        while time.thread_time() - start_s + paused_s < self._target.patience_s:
            self._memory.read(self._target.libc.start, 1)
            if time.monotonic() > self._mappings_read_s + _MAPPINGS_LAST_S:
                self._mappings, self._mappings_read_s = read_mappings(self._target.living_thread()), time.monotonic()
            for thread_id in self._promising_threads():
                with suppress(ProcessLookupError):
                    if thread := self._try(thread_id):
                        return thread
            time.sleep(pause_s := random.uniform(0, _LONGEST_PAUSE_S))
            paused_s += pause_s
        self._target.refuse(f"had no thread at a safe place in time; try again, or {RESTART_ADVICE}")

    def _promising_threads(self) -> list[int]:
        """Best first: those that wait, and that get no signals for other threads to be woken by meanwhile."""
        pid, ranked = self._target.pid, []
        for thread in proc.thread_ids(pid):
            words = proc.read(f"/proc/{pid}/task/{thread}/syscall").split()
            if is_waiting := len(words) > 3:
                number, *arguments, _, place = (int(word, 0) for word in words)
                if _would_be_cut_short(number, arguments) or not self._is_safe_call(number, arguments, place):
                    continue
            has_children = bool(proc.read(f"/proc/{pid}/task/{thread}/children", 1))
            ranked.append((has_children, not is_waiting, thread == pid, thread))
        return [thread for *_, thread in sorted(ranked)]

    def _try(self, thread_id: int) -> TracedThread | None:
        if proc.status_fields(thread_id, b"State")[0] not in (b"R", b"S"):  # it could take long to stop
            return None
        try:
            thread = TracedThread(thread_id)
        except PermissionError:
            if proc.status_fields(thread_id, b"State")[0] in b"ZX":
                return None
            self._target.refuse_for_rights()
        stop, is_kept = thread.stop(), False
        try:
            with suppress(OSError):
                if stop == Stop.INTERRUPTED and self._is_safe(thread):
                    self._target.check_seccomp(thread)
                    is_kept = True
        finally:
            if not is_kept:
                thread.detach()
        return thread if is_kept else None

    def _is_safe(self, thread: TracedThread) -> bool:
        registers = thread.registers
        stack = next((mapping for mapping in self._mappings if mapping.holds(registers.rsp)), None)
        return (
            self._is_safe_place(thread.id, registers)
            and stack is not None
            and _has_room(stack, registers)
            and not self._is_inside_loader(thread.id)
            and not self._is_in_unsafe_handler(thread, stack, registers.rsp)
        )

    def _is_safe_place(self, thread_id: int, registers: Registers) -> bool:
        number, arguments = registers.orig_rax, [registers.rdi, registers.rsi]
        if number < 0:
            return not self._is_in_unsafe_code(registers.rip)
        if not self._is_safe_call(number, arguments, registers.rip):
            return False
        if number == _Call.READ and registers.rax not in RESTARTS:  # malloc reads a few of the kernel's settings
            return not os.readlink(f"/proc/{thread_id}/fd/{registers.rdi & 0x7FFFFFFF}").startswith(("/proc", "/sys"))
        (caller,) = self._memory.unpack("Q", registers.rsp)
        return not self._syscall_function.holds(registers.rip) or not self._is_in_unsafe_code(caller)

    def _is_safe_call(self, number: int, arguments: list[int], place: int) -> bool:
        if not self._target.libc.holds_code(place):
            return not self._is_in_unsafe_code(place)
        if number == _Call.FUTEX and not self._syscall_function.holds(place):
            # Conditions, semaphores and joins wait so. A lock, such as malloc's, waits in the plain way.
            return arguments[1] & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET
        return number in _CALLS

    def _is_in_unsafe_code(self, place: int) -> bool:
        return any(module.holds_code(place) for module in self._unsafe)

    def _is_inside_loader(self, thread_id: int) -> bool:
        """As in a constructor or a callback. The loader's locks are recursive mutexes, which name their owner."""
        (is_changing,) = self._memory.unpack("i", self._debug_state.address + 24)
        words = self._memory.unpack(f"{self._loader_state.size_bytes // 4}i", self._loader_state.address)
        owner = proc.own_pid(thread_id)
        return bool(is_changing) or (owner, _RECURSIVE_MUTEX) in zip(words, words[2:], strict=False)

    def _is_in_unsafe_handler(self, thread: TracedThread, stack: Mapping, stack_pointer: int) -> bool:
        """A handler's frame is live if more signals are blocked now than when it was made."""
        if not (mask := thread.signal_mask):
            return False
        contents = self._memory.read(stack_pointer, min(stack.end - stack_pointer, _MOST_STACK_BYTES))
        start = -1
        while 0 <= (start := contents.find(self._signal_return, start + 1)) < len(contents) - _SAVED.size:
            result, place, earlier_mask = _SAVED.unpack_from(contents, start)
            if mask & ~earlier_mask and not earlier_mask & ~mask and not self._is_safe_to_interrupt(place, result):
                return True
        return False

    def _is_safe_to_interrupt(self, place: int, result: int) -> bool:
        """A program that does its work in handlers, as PostgreSQL does, lets them run only as it waits."""
        if not self._is_in_unsafe_code(place) or any(function.holds(place) for function in self._signal_functions):
            return True
        return result == -errno.EINTR and self._memory.read(place - len(_SYSCALL), len(_SYSCALL)) == _SYSCALL


def _would_be_cut_short(number: int, arguments: list[int]) -> bool:
    """A stop ends a transfer that is partly done."""
    flags = arguments[3] if number == _Call.RECVFROM else arguments[2] if number == _Call.RECVMSG else 0
    return number in _WRITES or bool(flags & _WAIT_FOR_ALL)


def _has_room(stack: Mapping, registers: Registers) -> bool:
    """A thread's own stack ends with its thread-local data. A coroutine's or a signal's may be tiny."""
    return stack.path == "[stack]" or (stack.holds(registers.fs_base) and registers.rsp - stack.start > STACK_BYTES)
