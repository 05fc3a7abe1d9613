"""What heapsnap does beside a recorded program: it answers the processes' questions, and collects as they go."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from heapsnap.collect.answers import Answer, Answerer, Asker, import_shared_packages, plan_patches
from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.state_folder import Run, StateFolder
from heapsnap_ext.collect import questions

if TYPE_CHECKING:
    from heapsnap.collect.collector import Collector
    from heapsnap.collect.footprint.watcher import Watcher

# Collecting thins out as the run goes on.
_SHORTEST_REST_S, _LONGEST_REST_S, _REST_SHARE = 0.01, 0.1, 0.04
_LONGEST_REST_AFTER_FAILURE_S = 60
_SHORT_RUN_S = 5  # until then, garbage is not worth searching for


class Chores:
    def __init__(self, folder: StateFolder, run: Run, oom_kills: KillCounter, planner: Answer = plan_patches) -> None:
        """Questions are answered from now on."""
        self._folder, self._run, self._oom_kills = folder, run, oom_kills
        self._is_over = threading.Event()
        self._collector: Collector | None = None
        self._collector_lock = threading.Lock()
        self._round_lock = threading.Lock()
        self._watcher: Watcher | None = None
        self._watcher_lock = threading.Lock()
        self._first_failure: Exception | None = None
        self._collecting: threading.Thread | None = None
        answers: dict[int, Answer] = {
            questions.Kind.IGNORE_FN: self._answer_about_frame,
            questions.Kind.PLAN: planner,
            questions.Kind.SURVEY: self._answer_with_survey,
        }
        answerer = Answerer(folder, run, answers)
        with suppress(RuntimeError):  # a limit may leave no room for a thread, and then all is done afterwards
            _start_thread(answerer.serve_forever, self._note_failure)
            _start_thread(folder.shared_page.beat_forever)

    def start_collecting(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """`meanwhile` is one more chore, which runs once."""
        with suppress(RuntimeError):
            _start_thread(self._keep_watching)
            self._collecting = _start_thread(self._keep_collecting, meanwhile)

    def paused(self) -> AbstractContextManager[object]:
        """For work that must not wait for the GIL."""
        return self._round_lock

    def stop(self) -> None:
        self._is_over.set()

    def finish(self) -> Collector:
        """After `stop`."""
        if self._collecting:
            self._collecting.join()
        return self._current_collector()

    def warning(self) -> str | None:
        if not self._first_failure:
            return None
        return (
            f"While the program ran, heapsnap met {self._first_failure!r} and started over from the run's state, "
            "so what it measures from outside may have gaps."
        )

    def _current_collector(self) -> Collector:
        import_shared_packages()
        from heapsnap.collect.collector import Collector

        watcher = self._current_watcher()
        with self._collector_lock:
            self._collector = self._collector or Collector(self._folder, self._run, self._oom_kills, watcher)
            return self._collector

    def _current_watcher(self) -> Watcher:
        import_shared_packages()
        from heapsnap.collect.footprint.watcher import Watcher

        with self._watcher_lock:
            self._watcher = self._watcher or Watcher(self._folder, self._run, is_supervisors=True)
            return self._watcher

    def _keep_watching(self) -> None:
        while not self._is_over.wait(_LONGEST_REST_S if self._first_failure else _SHORTEST_REST_S):
            try:
                self._current_watcher().watch(self._is_over)
            except Exception as error:
                self._note_failure(error)

    def _answer_with_survey(self, asker: Asker, question: bytes) -> bytes:
        with suppress(OSError):
            self._current_watcher().survey_for_ending(asker.name)
        return b""

    def _answer_about_frame(self, asker: Asker, question: bytes) -> bytes | None:
        return self._current_collector().answer_about_frame(asker, question)

    def _note_failure(self, error: Exception) -> None:
        self._first_failure = self._first_failure or error.with_traceback(None)

    def _keep_collecting(self, meanwhile: Callable[[], object]) -> None:
        rest_s, once = 0.0, [meanwhile]
        while not self._is_over.wait(rest_s):
            elapsed_s = (time.monotonic_ns() - self._run.started_ns) / 1e9
            try:
                with self._round_lock:
                    self._current_collector().keep_up(self._is_over.is_set)
                    while once:
                        once.pop()()
                rest_s = min(max(elapsed_s * _REST_SHARE, _SHORTEST_REST_S), _LONGEST_REST_S)
            except Exception as error:
                self._note_failure(error)
                self._collector = None  # it may have been left half changed, and the folder has all that it had read
                rest_s = min(2 * max(rest_s, _SHORTEST_REST_S), _LONGEST_REST_AFTER_FAILURE_S)
            if elapsed_s > _SHORT_RUN_S:
                gc.enable()


def _start_thread(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
