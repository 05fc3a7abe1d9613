"""The %%heapsnap magic for IPython and Jupyter."""

from __future__ import annotations

import ast
import inspect
import re
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from types import CodeType
from typing import Any

from heapsnap.api.results import CellProfile, Profile, public_profile
from heapsnap.api.tracer import DEFAULT_DEPTH, Tracer
from heapsnap.errors import HeapsnapError
from heapsnap.formats.files import check_destination

_MAGIC_CALL = "get_ipython().run_cell_magic('heapsnap', "  # how IPython begins its translation of a cell


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext heapsnap` calls."""
    from IPython.core import magic_arguments
    from IPython.core.error import UsageError

    arguments: Any = magic_arguments

    def heapsnap(line: str, cell: str) -> Profile | Awaitable[Profile]:
        """Runs the cell, and shows which of its lines hold the memory. The Profile is the cell's result."""
        try:
            run = _CellRun(shell, cell, arguments.parse_argstring(heapsnap, line))
            return run.run_async() if run.code.co_flags & inspect.CO_COROUTINE else run.run()
        except HeapsnapError as error:
            raise UsageError(str(error)) from None

    def await_the_magic(lines: list[str]) -> list[str]:
        """A magic cannot wait within the shell's event loop, so a cell that awaits has its magic awaited."""
        if len(lines) == 1 and lines[0].startswith(_MAGIC_CALL):
            _, cell = ast.literal_eval("(" + lines[0].removeprefix(_MAGIC_CALL))
            with suppress(SyntaxError):  # the magic reports it
                if _compile(shell, shell.transform_cell(cell), "<cell>").co_flags & inspect.CO_COROUTINE:
                    return [f"await {lines[0]}"]
        return lines

    for declare in (
        arguments.argument("--depth", type=int, default=DEFAULT_DEPTH, help="The most frames that a stack keeps."),
        arguments.argument("--native", action="store_true", help="Put C frames between the Python ones."),
        arguments.argument("--tracer", help="hooks or tracemalloc."),
        arguments.argument("-o", "--output", metavar="FILE", help="Also save the profile."),
        arguments.magic_arguments(),
    ):
        declare(heapsnap)
    shell.register_magic_function(heapsnap, "cell")
    shell.input_transformers_post.append(await_the_magic)


class _CellRun:
    def __init__(self, shell: Any, cell: str, options: Any) -> None:
        self._shell = shell
        self._tracer = Tracer(depth=options.depth, native=options.native, tracer=options.tracer)
        self._output = options.output and options.output.strip("'\"")
        if self._output:
            check_destination(self._output)
        self._number = _running_cell_number(shell)
        # The blank line stands for the magic's own, so that lines are numbered as the notebook shows them.
        source = "\n" + shell.transform_cell(cell)
        self.code = _compile(shell, source, shell.compile.cache(source, self._number))

    def run(self) -> Profile:
        self._tracer.start()
        try:
            exec(self.code, self._shell.user_global_ns, self._shell.user_ns)
        except BaseException:
            self._show_so_far()
            raise
        return self._finish()

    async def run_async(self) -> Profile:
        self._tracer.start()
        try:
            await eval(self.code, self._shell.user_global_ns, self._shell.user_ns)
        except BaseException:
            self._show_so_far()
            raise
        return self._finish()

    def _show_so_far(self) -> None:
        self._tracer.stop()
        from IPython.display import display

        display(self._finish())  # type: ignore[no-untyped-call]

    def _finish(self) -> Profile:
        self._tracer.stop()
        profile = self._tracer.profile
        # The kernel's command line says nothing about the cell.
        process = replace(profile.processes[0], command=("cell", str(self._number)))
        profile = public_profile(replace(profile, processes=(process,)), CellProfile)
        if self._output:
            profile.save(self._output)
        return profile


def _compile(shell: Any, source: str, file: str) -> CodeType:
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0):
        code: CodeType = shell.compile(source, file, "exec")
    return code


def _running_cell_number(shell: Any) -> int:
    """IPython's releases differ on whether its count rises before a cell runs or after."""
    for frame, _ in traceback.walk_stack(None):
        name = getattr(shell.compile, "format_code_name", lambda file: None)(frame.f_code.co_filename)
        if name and (number := re.search(r"\d+", name[1])):
            return int(number[0])
    return int(shell.execution_count)
