"""Answers the questions that a run's processes ask, while they wait."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from heapsnap.collect.liveness import Liveness
from heapsnap.collect.state_folder import Run, StateFolder
from heapsnap_ext.collect import questions, state_file

if TYPE_CHECKING:
    from heapsnap_ext.collect.state_file import Header


class Asker(NamedTuple):
    pid: int  # in this PID namespace; 0 if the process cannot be found
    name: str  # of its state file
    file: int  # that file, open
    header: Header
    run: Run


# For one kind of question; None is no answer. It is loaded as the program starts, so it imports what it needs late.
Answer = Callable[[Asker, bytes], bytes | None]


def import_shared_packages() -> None:
    """For each of the supervisor's threads, before its late imports.

    Python locks a module before its package. So a thread that begins with one of these packages' modules would deadlock
    with another that is running the package's own imports.
    """
    for name in "model", "formats", "symbols":
        importlib.import_module(f"heapsnap.{name}")


def plan_patches(asker: Asker, question: bytes) -> bytes | None:
    import_shared_packages()
    from heapsnap.allocators.answers import answer

    return answer(question, asker.pid, asker.run.settings.allocators)


class Answerer:
    def __init__(self, folder: StateFolder, run: Run, answers: Mapping[int, Answer]) -> None:
        self._folder, self._run, self._answers = folder, run, answers
        self._liveness = Liveness(run)

    def serve_forever(self, on_failure: Callable[[Exception], object]) -> NoReturn:
        while True:
            self._folder.shared_page.wait_for_bell()
            try:
                self._serve_all()
            except Exception as error:
                on_failure(error)

    def _serve_all(self) -> None:
        names = self._folder.state_names()
        self._liveness.keep_only(names)
        for name in names:
            with self._folder.opened_state(name) as file:
                if file is not None:
                    questions.serve(file, partial(self._answer, name, file))

    def _answer(self, name: str, file: int, kind: int, question: bytes) -> bytes | None:
        header = state_file.read_header(file)
        if not header or kind not in self._answers:
            return None
        return self._answers[kind](Asker(self._liveness.pid_of(name, header), name, file, header, self._run), question)
