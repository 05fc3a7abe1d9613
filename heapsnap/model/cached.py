"""A cached property that a running tracer does not see."""

from functools import cached_property
from typing import TYPE_CHECKING

from heapsnap_ext.base.unrecorded import unrecorded

if TYPE_CHECKING:
    UnrecordedProperty = cached_property
else:

    class UnrecordedProperty(cached_property):
        """Storing the value may enlarge the instance's dictionary, so that is left out too."""

        __get__ = unrecorded(cached_property.__get__)
