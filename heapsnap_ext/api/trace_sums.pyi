from collections.abc import Callable
from typing import Any

from heapsnap_ext.model.usage import Usage

def sum_traces(traces: list[Any], stack_of: Callable[[Any, bool], int | None]) -> Usage:
    """`stack_of` gets a trace's places and whether its callers were cut. With None, the trace is left out."""
