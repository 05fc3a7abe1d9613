"""One thread of another process under ptrace, on x86-64."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import time
from enum import Enum, IntEnum, auto

from heapsnap.run.attach.shelter import outliving_heapsnap

_ALL_CHILDREN = 0x40000000  # __WALL
_MARK_SYSTEM_CALLS, _EVENT_STOP, _NT_X86_XSTATE = 1, 128, 0x202
_MOST_VECTOR_BYTES, _MOST_FILTER_BYTES, _FILTER_STEP_BYTES = 1 << 16, 1 << 15, 8
_POLL_S = 0.002  # another thread may have taken the SIGCHLD
# What a system call returns inside the kernel when it is to be made again, unless a signal handler runs first.
RESTART_UNLESS_HANDLED, RESTART_FROM_KERNEL_STATE = -514, -516
RESTARTS = (-512, -513, RESTART_UNLESS_HANDLED, RESTART_FROM_KERNEL_STATE)
_CLOSE = 3

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype, _libc.ptrace.argtypes = ctypes.c_long, (ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 2)


class _Request(IntEnum):
    CONTINUE, GET_REGISTERS, SET_REGISTERS, DETACH, SYSTEM_CALL = 7, 12, 13, 17, 24
    GET_SET, SET_SET, SEIZE, INTERRUPT = 0x4204, 0x4205, 0x4206, 0x4207
    GET_MASK, SET_MASK, GET_FILTER = 0x420A, 0x420B, 0x420C


class Registers(ctypes.Structure):
    """The kernel's user_regs_struct. `orig_rax` is the system call that the thread is in, or -1."""

    _fields_ = [
        (name, ctypes.c_int64)
        for names in ("r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi", "orig_rax rip cs eflags rsp ss")
        for name in names.split()
    ] + [(name, ctypes.c_int64) for name in ("fs_base", "gs_base", "ds", "es", "fs", "gs")]

    def copy(self) -> Registers:
        return Registers.from_buffer_copy(self)


class Stop(Enum):
    INTERRUPTED = auto()
    SYSTEM_CALL = auto()  # on the way in, or out
    SIGNAL = auto()
    JOB_CONTROL = auto()


class TracedThread:
    """Each method raises ProcessLookupError once the thread has ended. If this process dies, the thread runs on."""

    def __init__(self, thread_id: int) -> None:
        self.id = thread_id
        self.signal = 0  # that it is stopped for, and gets as it goes on
        self._request(_Request.SEIZE, 0, _MARK_SYSTEM_CALLS)

    def _request(self, request: _Request, address: int = 0, data: object = 0) -> int:
        result: int = _libc.ptrace(request, self.id, address, data)
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def interrupt(self) -> None:
        self._request(_Request.INTERRUPT)

    def resume(self, *, until_system_call: bool) -> None:
        self._request(_Request.SYSTEM_CALL if until_system_call else _Request.CONTINUE, 0, self.signal)

    def detach(self) -> None:
        self._request(_Request.DETACH, 0, self.signal)

    def wait(self, deadline_s: float = float("inf")) -> Stop | None:
        """None once the monotonic clock has passed the deadline. SIGCHLD is blocked."""
        while not (changed := os.waitpid(self.id, os.WNOHANG | _ALL_CHILDREN))[0]:
            if time.monotonic() > deadline_s:
                return None
            signal.sigtimedwait([signal.SIGCHLD], _POLL_S)
        status, self.signal = changed[1], 0
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError
        if status >> 16 == _EVENT_STOP:
            return Stop.INTERRUPTED if os.WSTOPSIG(status) == signal.SIGTRAP else Stop.JOB_CONTROL
        if os.WSTOPSIG(status) == signal.SIGTRAP | 0x80:
            return Stop.SYSTEM_CALL
        self.signal = os.WSTOPSIG(status)
        return Stop.SIGNAL

    def stop(self) -> Stop | None:
        """Wherever it is, in a way that the program does not notice."""
        with outliving_heapsnap():
            self.interrupt()
            if (stop := self.wait()) != Stop.JOB_CONTROL:
                self._hide_interruption()
        return stop

    def _hide_interruption(self) -> None:
        """A few calls, such as epoll_wait, fail with EINTR after any stop. They are to start again, as the rest do."""
        registers = self.registers
        if registers.orig_rax >= 0 and registers.orig_rax != _CLOSE and registers.rax == -errno.EINTR:
            registers.rax = RESTART_UNLESS_HANDLED
            self.registers = registers

    @property
    def registers(self) -> Registers:
        self._request(_Request.GET_REGISTERS, 0, ctypes.byref(registers := Registers()))
        return registers

    @registers.setter
    def registers(self, registers: Registers) -> None:
        self._request(_Request.SET_REGISTERS, 0, ctypes.byref(registers))

    @property
    def signal_mask(self) -> int:
        self._request(_Request.GET_MASK, 8, ctypes.byref(mask := ctypes.c_uint64()))
        return mask.value

    @signal_mask.setter
    def signal_mask(self, mask: int) -> None:
        self._request(_Request.SET_MASK, 8, ctypes.byref(ctypes.c_uint64(mask)))

    @property
    def vector_state(self) -> bytes:
        """In XSAVE's format."""
        return self._transfer_vectors(_Request.GET_SET, bytes(_MOST_VECTOR_BYTES))

    @vector_state.setter
    def vector_state(self, state: bytes) -> None:
        self._transfer_vectors(_Request.SET_SET, state)

    def _transfer_vectors(self, request: _Request, state: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(state, len(state))
        place_and_size = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(state))
        self._request(request, _NT_X86_XSTATE, place_and_size)
        return buffer.raw[: place_and_size[1]]

    def seccomp_filters(self) -> list[bytes] | None:
        """None without the right to read them."""
        filters: list[bytes] = []
        buffer = ctypes.create_string_buffer(_MOST_FILTER_BYTES)
        try:
            while True:
                steps = self._request(_Request.GET_FILTER, len(filters), buffer)
                filters.append(buffer.raw[: steps * _FILTER_STEP_BYTES])
        except OSError as error:
            return filters if error.errno == errno.ENOENT else None
