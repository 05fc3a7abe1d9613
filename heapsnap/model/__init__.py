"""The profile that every source fills and every report reads. No I/O."""

from heapsnap.model.caveats import Caveat, CaveatKind, Hides
from heapsnap.model.frame import Frame, FrameKind
from heapsnap.model.process import Ending, EndingKind, FailedAllocation, MappedSite, Process
from heapsnap.model.profile import Profile
from heapsnap.model.snapshot import Snapshot
from heapsnap.model.stacks import StackTable, StackTableBuilder
from heapsnap.model.tree import TreeNode
from heapsnap_ext.model.usage import Usage

__all__ = [
    "Caveat",
    "CaveatKind",
    "Ending",
    "EndingKind",
    "FailedAllocation",
    "Frame",
    "FrameKind",
    "Hides",
    "MappedSite",
    "Process",
    "Profile",
    "Snapshot",
    "StackTable",
    "StackTableBuilder",
    "TreeNode",
    "Usage",
]
