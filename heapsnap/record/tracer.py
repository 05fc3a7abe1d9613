"""Traces the running interpreter."""

from __future__ import annotations

from typing import Literal, Protocol, Self

from heapsnap.errors import HeapsnapError
from heapsnap.model import Profile, Snapshot
from heapsnap_ext.unrecorded import unrecorded

EngineName = Literal["native", "tracemalloc"]
DEFAULT_DEPTH, MOST_DEPTH = 128, 1024


class Engine(Protocol):
    """One stretch of tracing, which begins when the engine is made. `profile` and `sizes` also answer after `stop`."""

    @property
    def is_tracing(self) -> bool: ...
    def snapshot(self, label: str) -> Snapshot: ...
    def sizes(self) -> tuple[int, int]:
        """Useful bytes now and at the peak."""

    def reset_peak(self) -> None: ...
    def profile(self) -> Profile: ...
    def stop(self) -> None: ...


class Tracer:
    """Records what all threads allocate between `start()` and `stop()`, or within a `with` block.

    `depth` is the most frames that a stack keeps. `native` puts C frames between the Python ones.
    """

    @unrecorded
    def __init__(self, *, depth: int = DEFAULT_DEPTH, native: bool = False, tracer: EngineName = "native") -> None:
        if not isinstance(depth, int) or not 1 <= depth <= MOST_DEPTH:
            raise HeapsnapError(f"The depth must be a whole number from 1 to {MOST_DEPTH}, not {depth!r}.")
        if tracer not in ("native", "tracemalloc"):
            raise HeapsnapError(f"There is no tracer {tracer!r}; choose 'native' or 'tracemalloc'.")
        if native and tracer == "tracemalloc":
            raise HeapsnapError("tracemalloc sees no C frames; leave out native=True or tracer='tracemalloc'.")
        self._depth, self._native, self._engine_name = depth, native, tracer
        self._engine: Engine | None = None
        self._final_profile: Profile | None = None

    @property
    def is_tracing(self) -> bool:
        return self._engine is not None and self._engine.is_tracing

    @unrecorded
    def start(self) -> Self:
        """Begins from an empty heap, and forgets this tracer's earlier profile."""
        if self.is_tracing:
            raise HeapsnapError("This tracer is already running; stop it before starting it again.")
        if self._engine_name == "native":
            raise HeapsnapError("This build has no native tracer; use tracer='tracemalloc'.")
        from heapsnap.record.tracemalloc_engine import TracemallocEngine

        self._engine = TracemallocEngine(self._depth)
        self._final_profile = None
        return self

    @unrecorded
    def stop(self) -> None:
        """Does nothing unless it is tracing."""
        if self._engine is not None and self._engine.is_tracing:
            self._engine.stop()

    @unrecorded
    def snapshot(self, label: str = "") -> Snapshot:
        """The blocks that were allocated since the start and are still live. With a label, the profile keeps it too."""
        if not isinstance(label, str):
            raise TypeError(f"a snapshot's label must be a str, not {type(label).__name__}")
        return self._running().snapshot(label)

    @unrecorded
    def reset_peak(self) -> None:
        """Makes the present heap the peak."""
        self._running().reset_peak()

    @property
    @unrecorded
    def heap_bytes(self) -> int:
        """Live useful bytes: now, or at the stop."""
        return self._started().sizes()[0]

    @property
    @unrecorded
    def peak_bytes(self) -> int:
        """Useful bytes at the peak."""
        return self._started().sizes()[1]

    @property
    @unrecorded
    def profile(self) -> Profile:
        """The timeline, the peak and the named snapshots: so far, or up to the stop."""
        if self.is_tracing:
            return self._started().profile()
        if self._final_profile is None:
            self._final_profile = self._started().profile()
        return self._final_profile

    def _started(self) -> Engine:
        if self._engine is None:
            raise HeapsnapError("This tracer has not started; call start() or use it in a `with` statement.")
        return self._engine

    def _running(self) -> Engine:
        if not self._started().is_tracing:
            raise HeapsnapError("This tracer has stopped; `tracer.profile.end` is its last snapshot.")
        return self._started()

    @unrecorded
    def __enter__(self) -> Self:
        return self if self.is_tracing else self.start()

    @unrecorded
    def __exit__(self, *exception: object) -> None:
        self.stop()


@unrecorded
def trace(*, depth: int = DEFAULT_DEPTH, native: bool = False, tracer: EngineName = "native") -> Tracer:
    """A `Tracer` for a `with` statement, which starts and stops it."""
    return Tracer(depth=depth, native=native, tracer=tracer)
