"""The %%heapsnap magic, and how a Profile looks in IPython and Jupyter."""

from __future__ import annotations

import base64
import html
from dataclasses import replace
from typing import Any

from heapsnap.api.tracer import DEFAULT_DEPTH, Tracer
from heapsnap.errors import HeapsnapError
from heapsnap.model import Profile
from heapsnap.reports.style import Style
from heapsnap.reports.summary import summary

_STYLE = Style(width=100)
_CELL = "cell"


def summary_html(profile: Profile) -> str:
    from heapsnap.reports.chart import chart

    # As an image, the chart's styles and ids stay out of the notebook's page.
    image = base64.b64encode(chart(profile)).decode()
    return (
        f'<div><pre style="line-height: 1.3">{html.escape(summary(profile, style=_STYLE))}</pre>'
        f'<img alt="The heap over time" style="max-width: 100%" src="data:image/svg+xml;base64,{image}"></div>'
    )


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext heapsnap` calls."""
    from IPython.core import magic_arguments
    from IPython.core.error import UsageError

    arguments: Any = magic_arguments

    def heapsnap(line: str, cell: str) -> Profile:
        """Runs the cell, and shows which of its lines hold the memory. The Profile is the cell's result."""
        options = arguments.parse_argstring(heapsnap, line)
        try:
            return _profile_cell(shell, cell, options)
        except HeapsnapError as error:
            raise UsageError(str(error)) from None

    for declare in (
        arguments.argument("--depth", type=int, default=DEFAULT_DEPTH, help="The most frames that a stack keeps."),
        arguments.argument("--native", action="store_true", help="Put C frames between the Python ones."),
        arguments.argument("--tracer", default="hooks", help="hooks or tracemalloc."),
        arguments.argument("-o", "--output", metavar="FILE", help="Also save the profile."),
        arguments.magic_arguments(),
    ):
        declare(heapsnap)
    shell.register_magic_function(heapsnap, "cell")


def _profile_cell(shell: Any, cell: str, options: Any) -> Profile:
    from IPython.display import display

    from heapsnap.formats.files import check_destination

    tracer = Tracer(depth=options.depth, native=options.native, tracer=options.tracer)
    output = options.output and options.output.strip("'\"")
    if output:
        check_destination(output)
    # The blank line stands for the magic's own, so that lines are numbered as the notebook shows them.
    source = "\n" + shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.execution_count)
    code = shell.compile(source, file, "exec")

    def finish() -> Profile:
        profile = _as_cell(tracer.profile, file)
        if output:
            profile.save(output)
        return profile

    tracer.start()
    try:
        exec(code, shell.user_global_ns, shell.user_ns)
    except BaseException:
        tracer.stop()
        display(finish())  # type: ignore[no-untyped-call]
        raise
    tracer.stop()
    return finish()


def _as_cell(profile: Profile, file: str) -> Profile:
    """IPython's name for a cell is a hash, and its command line says nothing about the cell."""
    frames = profile.stacks.frames
    frames[:] = [frame._replace(file=_CELL) if frame.file == file else frame for frame in frames]
    sources = {(_CELL if name == file else name, line): text for (name, line), text in profile.sources.items()}
    return replace(profile, sources=sources, processes=(replace(profile.processes[0], command=(_CELL,)),))
