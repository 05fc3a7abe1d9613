"""Which of the kernel's events this machine lets a test count."""

import pytest

from heapsnap import Event
from heapsnap.api.perf_events import UnavailableEventError, check_available


def is_available(event):
    try:
        check_available(event)
    except UnavailableEventError:
        return False
    return True


needs_perf = pytest.mark.skipif(not is_available(Event.PAGE_FAULTS), reason="perf_event_open is forbidden here")
