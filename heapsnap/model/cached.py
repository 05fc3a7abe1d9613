"""A cached property that a running tracer does not see."""

from __future__ import annotations

from functools import cached_property
from typing import TypeVar

from heapsnap_ext.base.unrecorded import unrecorded

_Value = TypeVar("_Value")


class UnrecordedProperty(cached_property[_Value]):
    """Storing the value may enlarge the instance's dictionary, so that is left out too."""

    __get__ = unrecorded(cached_property.__get__)  # type: ignore[assignment]
