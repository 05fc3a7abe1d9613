"""Traces the running interpreter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Protocol, Self

from heapsnap.api.hooks_engine import HooksEngine
from heapsnap.api.named_snapshots import decode_label, encode_label
from heapsnap.collect.settings import MAX_DEPTH, Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.base.unrecorded import unrecorded

if TYPE_CHECKING:
    from heapsnap.model import Profile, Snapshot

EngineName = Literal["hooks", "tracemalloc"]
DEFAULT_DEPTH = Settings().depth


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
    def __init__(self, *, depth: int = DEFAULT_DEPTH, native: bool = False, tracer: EngineName = "hooks") -> None:
        if not isinstance(depth, int) or not 1 <= depth <= MAX_DEPTH:
            raise HeapsnapError(f"The depth must be a whole number from 1 to {MAX_DEPTH}, not {depth!r}.")
        if tracer not in ("hooks", "tracemalloc"):
            raise HeapsnapError(f"There is no tracer {tracer!r}; choose 'hooks' or 'tracemalloc'.")
        if native and tracer == "tracemalloc":
            raise HeapsnapError("tracemalloc sees no C frames; leave out native=True or tracer='tracemalloc'.")
        self._settings = Settings(depth=depth, native=bool(native), tracer=tracer)
        self._engine: Engine | None = None

    @property
    def is_tracing(self) -> bool:
        return self._engine is not None and self._engine.is_tracing

    @unrecorded
    def start(self) -> Self:
        """Begins from an empty heap, and forgets this tracer's earlier profile."""
        if self.is_tracing:
            raise HeapsnapError("This tracer is already running; stop it before starting it again.")
        if self._settings.tracer == "hooks":
            self._engine = HooksEngine(self._settings)
        else:
            from heapsnap.api.tracemalloc_engine import TracemallocEngine

            self._engine = TracemallocEngine(self._settings.depth)
        return self

    @unrecorded
    def stop(self) -> None:
        """Does nothing unless it is tracing."""
        if self._engine is not None and self._engine.is_tracing:
            self._engine.stop()

    @unrecorded
    def snapshot(self, label: str = "") -> Snapshot:
        """The blocks that were allocated since the start and are still live. With a label, the profile keeps it too."""
        return self._running().snapshot(decode_label(encode_label(label)))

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
        return self._started().profile()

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
def trace(*, depth: int = DEFAULT_DEPTH, native: bool = False, tracer: EngineName = "hooks") -> Tracer:
    """A `Tracer` for a `with` statement, which starts and stops it."""
    return Tracer(depth=depth, native=native, tracer=tracer)
