"""Has a run's living processes scan for holders, and waits until they have."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from heapsnap.errors import HeapsnapError
from heapsnap_ext.collect import scan_requests

if TYPE_CHECKING:
    from heapsnap.collect.collector import Collector
    from heapsnap.collect.settings import Settings

# A busy process notices by itself. An idle one has a thread borrowed, ever more rarely while its scan runs.
_POLL_S, _FIRST_NUDGE_S, _NUDGE_SHARE = 0.01, 0.1, 0.25
_REFUSED_PATIENCE_S, _PATIENCE_S = 10, 600


def check_can_scan(settings: Settings) -> None:
    if settings.sample_bytes or settings.pages_as_heap or not settings.heap or settings.tracer == "tracemalloc":
        raise HeapsnapError(
            "Holders need every block; record without --sample, --pages-as-heap, --heap=no and --tracer=tracemalloc."
        )


def scan_living(collector: Collector) -> None:
    """Afterwards each process's log ends with a new scan, which may say that it failed."""
    addresses = {name: scan_requests.ask(file) for name, file, _ in collector.running_files()}
    started_s = time.monotonic()
    nudge_s, refusal = _FIRST_NUDGE_S, None
    while waiting := [
        (pid, addresses[name])
        for name, file, pid in collector.running_files()
        if name in addresses and not scan_requests.is_answered(file)
    ]:
        elapsed_s = time.monotonic() - started_s
        if elapsed_s > (_REFUSED_PATIENCE_S if refusal else _PATIENCE_S):
            cause = refusal or "Its recording may have stopped."
            raise HeapsnapError(f"Process {waiting[0][0]} has not scanned for holders. {cause}")
        if elapsed_s >= nudge_s:
            refusal = _nudge(waiting)
            nudge_s = (time.monotonic() - started_s) * (1 + _NUDGE_SHARE) + _FIRST_NUDGE_S
        time.sleep(_POLL_S)


def _nudge(processes: Iterable[tuple[int, int]]) -> HeapsnapError | None:
    from heapsnap.run.attach.safe_places import call_in_process

    refusal = None
    for pid, address in processes:
        try:
            if pid:  # it is 0 for a process in a namespace that we cannot see into
                with suppress(ProcessLookupError):
                    call_in_process(pid, address)
        except HeapsnapError as error:
            refusal = error
    return refusal
