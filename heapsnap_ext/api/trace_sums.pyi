from collections.abc import Callable
from typing import Any

from heapsnap_ext.model.usage import Usage

def sum_traces(traces: list[Any], stack_of: Callable[[Any, bool, int], int | None]) -> Usage:
    """`stack_of` gets a trace's places, whether its callers were cut, and its domain. None leaves the trace out."""
