"""heapsnap: which code holds the memory, at the peak and over time.

    with heapsnap.trace() as tracer:
        work()
    for line in tracer.profile.top(10):
        print(line)

Each name is imported when it is first used.
"""

TYPE_CHECKING = False  # importing `typing` takes longer than all of this package's start
if TYPE_CHECKING:
    from heapsnap.analysis.statistics import Filter as Filter
    from heapsnap.analysis.statistics import Statistic as Statistic
    from heapsnap.analysis.statistics import StatisticDiff as StatisticDiff
    from heapsnap.api.counters import Counters as Counters
    from heapsnap.api.counters import Counts as Counts
    from heapsnap.api.events import Event as Event
    from heapsnap.api.events import EventKind as EventKind
    from heapsnap.api.named_snapshots import snapshot as snapshot
    from heapsnap.api.results import Process as Process
    from heapsnap.api.results import Profile as Profile
    from heapsnap.api.results import Snapshot as Snapshot
    from heapsnap.api.results import load as load
    from heapsnap.api.top_rows import TopChange as TopChange
    from heapsnap.api.top_rows import TopRow as TopRow
    from heapsnap.api.tracemalloc_traces import from_tracemalloc as from_tracemalloc
    from heapsnap.api.tracemalloc_traces import to_tracemalloc as to_tracemalloc
    from heapsnap.api.tracer import Tracer as Tracer
    from heapsnap.api.tracer import trace as trace
    from heapsnap.errors import HeapsnapError as HeapsnapError
    from heapsnap.integrations.notebook import load_ipython_extension as load_ipython_extension
    from heapsnap.model import Frame as Frame
    from heapsnap.model import TreeNode as TreeNode

_NAMES_BY_MODULE = {
    "errors": ("HeapsnapError",),
    "integrations.notebook": ("load_ipython_extension",),
    "model": ("Frame", "TreeNode"),
    "api.results": ("Process", "Profile", "Snapshot", "load"),
    "api.top_rows": ("TopChange", "TopRow"),
    "analysis.statistics": ("Filter", "Statistic", "StatisticDiff"),
    "api.counters": ("Counters", "Counts"),
    "api.named_snapshots": ("snapshot",),
    "api.events": ("Event", "EventKind"),
    "api.tracemalloc_traces": ("from_tracemalloc", "to_tracemalloc"),
    "api.tracer": ("Tracer", "trace"),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:  # so that type checkers still report a misspelt name
    from heapsnap_ext.base.unrecorded import unrecorded as _unrecorded

    __all__ = sorted(_MODULES)

    @_unrecorded
    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'heapsnap' has no attribute {name!r}")
        from heapsnap.api.calls import import_late

        globals()[name] = value = getattr(import_late(f"heapsnap.{_MODULES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_MODULES})
