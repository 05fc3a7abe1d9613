"""Traces the running interpreter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Protocol, Self

from heapsnap.api.calls import api_call, import_late
from heapsnap.api.hooks_engine import HooksEngine
from heapsnap.api.named_snapshots import decode_label, encode_label
from heapsnap.api.own_session import UnknownPythonError
from heapsnap.collect.settings import MAX_DEPTH, Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.base.unrecorded import if_interrupted

if TYPE_CHECKING:
    from heapsnap.api.results import Profile, Snapshot

EngineName = Literal["hooks", "tracemalloc"]
DEFAULT_DEPTH = Settings().depth


class Engine(Protocol):
    """One stretch of tracing. `profile` and `sizes` also answer after it."""

    @property
    def is_tracing(self) -> bool: ...
    def start(self) -> None: ...
    def stop(self) -> None:
        """It may come again and again, and after any part of a start or of a stop."""

    def snapshot(self, label: str, holders: bool) -> Snapshot: ...
    def sizes(self) -> tuple[int, int]:
        """Useful bytes now and at the peak."""

    def reset_peak(self) -> None: ...
    def profile(self) -> Profile: ...


@api_call
def _stop(tracer: Tracer, *exception: object) -> None:
    if tracer._engine is not None:
        tracer._engine.stop()


class Tracer:
    """Records what all threads allocate between `start()` and `stop()`, or within a `with` block.

    `depth` is the most frames that a stack keeps. `native` puts C frames between the Python ones.
    With `current_thread_only`, only the thread that starts it is recorded.
    """

    @api_call
    def __init__(
        self,
        *,
        depth: int = DEFAULT_DEPTH,
        native: bool = False,
        tracer: EngineName | None = None,
        current_thread_only: bool = False,
    ) -> None:
        if not isinstance(depth, int) or not 1 <= depth <= MAX_DEPTH:
            raise HeapsnapError(f"The depth must be a whole number from 1 to {MAX_DEPTH}, not {depth!r}.")
        if tracer not in (None, "hooks", "tracemalloc"):
            raise HeapsnapError(f"There is no tracer {tracer!r}; choose 'hooks' or 'tracemalloc'.")
        needs_hooks = "native" if native else "current_thread_only" if current_thread_only else ""
        if needs_hooks and tracer == "tracemalloc":
            raise HeapsnapError(f"tracemalloc cannot serve {needs_hooks}=True; leave out one of the two.")
        self._settings = Settings(depth=depth, native=bool(native))
        self._engine_name = "hooks" if needs_hooks else tracer
        self._current_thread_only = bool(current_thread_only)
        self._engine: Engine | None = None

    @property
    def is_tracing(self) -> bool:
        return self._engine is not None and self._engine.is_tracing

    @if_interrupted(_stop)
    @api_call
    def start(self) -> Self:
        """Begins from an empty heap, and forgets this tracer's earlier profile."""
        if self.is_tracing:
            raise HeapsnapError("This tracer is already running; stop it before starting it again.")
        if self._engine_name != "tracemalloc":
            try:
                return self._start(HooksEngine(self._settings, current_thread_only=self._current_thread_only))
            except UnknownPythonError:
                if self._engine_name:
                    raise
        return self._start(import_late("heapsnap.api.tracemalloc_engine").TracemallocEngine(self._settings.depth))

    def _start(self, engine: Engine) -> Self:
        earlier, self._engine = self._engine, engine
        try:
            engine.start()
        except Exception:
            engine.stop()
            self._engine = earlier
            raise
        return self

    @if_interrupted(_stop)
    @api_call
    def stop(self) -> None:
        """Does nothing unless it is tracing."""
        _stop(self)

    @api_call
    def snapshot(self, label: str = "", *, holders: bool = False) -> Snapshot:
        """The blocks that were allocated since the start and are still live. With a label, the profile keeps it too.

        With `holders`, it scans the heap, so that the snapshot's `top` can group by "holder" or "type".
        """
        return self._running().snapshot(decode_label(encode_label(label)), holders)

    @api_call
    def reset_peak(self) -> None:
        """Makes the present heap the peak."""
        self._running().reset_peak()

    @property
    @api_call
    def heap_bytes(self) -> int:
        """Live useful bytes: now, or at the stop."""
        return self._started().sizes()[0]

    @property
    @api_call
    def peak_bytes(self) -> int:
        """Useful bytes at the peak."""
        return self._started().sizes()[1]

    @property
    @api_call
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

    @if_interrupted(_stop)
    @api_call
    def __enter__(self) -> Self:
        return self if self.is_tracing else self.start()

    @if_interrupted(_stop)
    @api_call
    def __exit__(self, *exception: object) -> None:
        _stop(self)


@api_call
def trace(
    *,
    depth: int = DEFAULT_DEPTH,
    native: bool = False,
    tracer: EngineName | None = None,
    current_thread_only: bool = False,
) -> Tracer:
    """A `Tracer` for a `with` statement, which starts and stops it."""
    return Tracer(depth=depth, native=native, tracer=tracer, current_thread_only=current_thread_only)
