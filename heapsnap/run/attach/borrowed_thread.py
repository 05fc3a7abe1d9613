"""Has a stopped thread call functions, and then puts it back as it was.

Each call returns into a signal frame that holds the thread's own state. So if heapsnap is killed at any instant, the
thread finishes its call and resumes by itself.
"""

from __future__ import annotations

import signal
import struct
import time
from contextlib import suppress

from heapsnap.run.attach.ptrace import (
    RESTART_FROM_KERNEL_STATE,
    RESTART_UNLESS_HANDLED,
    RESTARTS,
    Registers,
    Stop,
    TracedThread,
)
from heapsnap.run.attach.target import Target

STACK_BYTES = 64 << 10  # that a thread must have left
_RED_ZONE_BYTES, _SCRATCH_BYTES = 128, 8 << 10
_PATIENCE_S = 30
_GETPID, _SIGNAL_RETURN, _TGKILL = 39, 15, 234
_SYSCALL_BYTES, _DIRECTION_FLAG = 2, 0x400
_SLEEPS = (35, 230)  # nanosleep and clock_nanosleep make the kernel forget how to go on with an interrupted call
_FAULTS = (signal.SIGILL, signal.SIGTRAP, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV, signal.SIGSYS)
_ALL_BUT_FAULTS = (1 << 64) - 1 - sum(1 << number - 1 for number in _FAULTS)
_SAVED_REGISTERS = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip eflags"
# The kernel's rt_sigframe: a return address, then a ucontext with its stack_t, sigcontext and mask, then a siginfo.
_FRAME = struct.Struct("Q 2Q QiQ 18q 4H 32x Q 64x Q 128x")
_CONTEXT_FLAGS, _NO_SUCH_STACK_MODE = 7, 0x70  # the second leaves the alternate signal stack as it is
_XSAVE_NOTE = struct.Struct("IIQI")  # _fpx_sw_bytes
_XSAVE_NOTE_OFFSET, _XSAVE_MAGIC, _XSAVE_END_MAGIC = 464, 0x46505853, 0x46505845
_TILES, _BYTES_WITHOUT_TILES = 1 << 18, 2816  # a thread has room for AMX's registers only once it uses them


class BorrowedThread:
    def __init__(self, target: Target, thread: TracedThread) -> None:
        self.id, self.target = thread.id, target
        self._thread, self._memory = thread, target.memory
        self._is_diverted = self._is_entering_call = self._is_left_to_itself = False
        self._call_result = 0

    def __enter__(self) -> BorrowedThread:
        try:
            self._own = self._thread.registers
            self._mask, self._vectors = self._thread.signal_mask, self._thread.vector_state
            self._errno_address = self._own.fs_base + self.target.errno_offset
            self._errno = self._memory.read(self._errno_address, 4)
            self._scratch_end = self._own.rsp - _RED_ZONE_BYTES
            self._scratch = self._scratch_end - _SCRATCH_BYTES
            vectors = _as_in_signal_frame(self._vectors)
            vectors_address = (self._scratch - len(vectors)) & -64
            self._frame = ((vectors_address - _FRAME.size) & -16) - 8
            self._memory.write(vectors_address, vectors)
            self._memory.write(self._frame, self._signal_frame(vectors_address))
        except BaseException:
            self._thread.detach()
            raise
        return self

    def _signal_frame(self, vectors_address: int) -> bytes:
        own = self._own.copy()
        if own.orig_rax >= 0 and own.rax in RESTARTS:
            own.rax, own.rip = own.orig_rax, own.rip - _SYSCALL_BYTES
        return _FRAME.pack(
            self.target.signal_return,
            *(_CONTEXT_FLAGS, 0),
            *(0, _NO_SUCH_STACK_MODE, 0),
            *(getattr(own, name) for name in _SAVED_REGISTERS.split()),
            *(own.cs, 0, 0, own.ss),
            vectors_address,
            self._mask,
        )

    def place(self, data: bytes) -> int:
        """Puts a little data on the thread's stack, and returns its address."""
        address: int = (self._scratch + 15) & -16
        self._scratch = address + len(data)
        if self._scratch > self._scratch_end:
            raise ValueError("the borrowed thread has no room for this")
        self._memory.write(address, data)
        return address

    def system_call(self, number: int, *arguments: int) -> int:
        """Returns the negated error number on failure."""
        self.call(self.target.symbol("syscall").address, number, *arguments)
        return self._call_result

    def call(self, function: int, *arguments: int, signals_its_end: bool = False) -> None:
        """The function's result is lost, so it must leave what matters in memory. It stops at each system call, unless
        it ends by sending its thread SIGURG.
        """
        self._divert(function, self._frame, arguments)
        deadline_s = time.monotonic() + _PATIENCE_S
        if (signals_its_end and not self._run_to_end_signal(deadline_s)) or not self._run_to_return(deadline_s):
            self._is_left_to_itself = True
            self.target.refuse(f"took over {_PATIENCE_S} s for heapsnap's call; its thread goes on once that is done")

    def _run_to_end_signal(self, deadline_s: float) -> bool:
        self._is_entering_call = False
        while True:
            self._thread.resume(until_system_call=False)
            if not self._thread.wait(deadline_s):
                return False
            if self._thread.signal == signal.SIGURG and self._thread.registers.orig_rax == _TGKILL:
                self._thread.signal = 0
                return True

    def _run_to_return(self, deadline_s: float) -> bool:
        while registers := self._next_system_call_stop(deadline_s):
            if not self._is_entering_call:
                self._call_result = registers.rax
            elif registers.orig_rax == _SIGNAL_RETURN and registers.rsp == self._frame + 8:
                return True
            elif registers.orig_rax in _SLEEPS and self._own.rax == RESTART_FROM_KERNEL_STATE:
                self._own.rax = RESTART_UNLESS_HANDLED
        return False

    def _divert(self, place: int, stack_pointer: int, arguments: tuple[int, ...] = ()) -> None:
        registers = self._own.copy()
        registers.rip, registers.rsp, registers.rax = place, stack_pointer, 0
        registers.eflags &= ~_DIRECTION_FLAG
        # A call that has begun cannot be skipped without a seccomp filter seeing it, so it becomes a harmless one.
        registers.orig_rax = _GETPID if self._is_entering_call else -1
        for name, value in zip(("rdi", "rsi", "rdx", "rcx", "r8", "r9"), arguments, strict=False):
            setattr(registers, name, value)
        self._thread.registers = registers
        if not self._is_diverted:
            self._is_diverted = True
            self._thread.signal_mask = _ALL_BUT_FAULTS

    def _next_system_call_stop(self, deadline_s: float = float("inf")) -> Registers | None:
        while True:
            self._thread.resume(until_system_call=True)
            if not (stop := self._thread.wait(deadline_s)):
                return None
            if stop == Stop.SYSTEM_CALL:
                self._is_entering_call = not self._is_entering_call
                return self._thread.registers

    def __exit__(self, *exception: object) -> None:
        with suppress(ProcessLookupError):
            if self._is_left_to_itself:
                self._thread.stop()
            elif self._is_diverted:
                self._restore()
            self._thread.detach()

    def _restore(self) -> None:
        """At a stop like the first, from which the kernel restarts an interrupted call, or delivers a signal to it."""
        self._memory.write(self._errno_address, self._errno)
        self._divert(self.target.signal_return, self._frame + 8)
        self._next_system_call_stop()
        self._thread.interrupt()
        self._thread.resume(until_system_call=False)
        self._thread.wait()
        self._thread.vector_state = self._vectors
        self._thread.signal_mask = self._mask
        self._thread.registers = self._own


def _as_in_signal_frame(vector_state: bytes) -> bytes:
    (features,), (in_use,) = (struct.unpack_from("Q", vector_state, at) for at in (_XSAVE_NOTE_OFFSET, 512))
    state = bytearray(vector_state if in_use & _TILES else vector_state[:_BYTES_WITHOUT_TILES])
    features &= ~_TILES | in_use
    _XSAVE_NOTE.pack_into(state, _XSAVE_NOTE_OFFSET, _XSAVE_MAGIC, len(state) + 4, features, len(state))
    return bytes(state) + struct.pack("I", _XSAVE_END_MAGIC)
