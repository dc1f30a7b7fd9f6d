"""Background jobs with progress and cancellation, and the notifications that report outcomes."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, NamedTuple

from vptz.core.errors import InputError, format_os_error
from vptz.core.progress import ProgressCallback
from vptz.core.text_format import format_as_options

PROGRESS_DISPLAY_DELAY = 0.3  # seconds; the progress bar of a shorter job would only flicker


class BackgroundJob:
    """Runs `task` on a thread. Its progress callback raises CancelledError once cancelled."""

    def __init__(
        self, text: str, task: Callable[[ProgressCallback], Any], on_result: Callable[[Any], object]
    ) -> None:
        self.text = text
        self.fraction: float | None = None  # None until the task reports progress
        self.is_cancelled = False
        self._on_result = on_result
        self._start_time = time.monotonic()
        self._progress_event = threading.Event()
        self._result: Future = Future()
        self._thread = threading.Thread(target=self._run_task, args=[task], daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        return self._result.done()

    @property
    def is_visible(self) -> bool:
        elapsed = time.monotonic() - self._start_time
        return not self.is_cancelled and elapsed > PROGRESS_DISPLAY_DELAY

    def request_cancel(self) -> None:
        self.is_cancelled = True

    def dispatch_result(self) -> None:
        """Call `on_result`, or re-raise the task's exception, on the calling thread."""
        if not self.is_cancelled:
            self._on_result(self._result.result())

    def wait_for_progress(self, timeout: float) -> None:
        """Block until the task ends or reports a fraction above 0."""
        self._progress_event.wait(timeout)

    def join_thread(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _report_progress(self, text: str, fraction: float) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.text, self.fraction = text, fraction
        if fraction > 0:
            self._progress_event.set()

    def _run_task(self, task: Callable[[ProgressCallback], Any]) -> None:
        try:
            self._result.set_result(task(self._report_progress))
        except BaseException as error:
            self._result.set_exception(error)
        self._progress_event.set()


class Notification(NamedTuple):
    text: str
    is_error: bool


class Notifier:
    """Holds the latest notification until it is dismissed or replaced."""

    def __init__(self) -> None:
        self.latest: Notification | None = None

    def show_info(self, text: str) -> None:
        self.latest = Notification(text, is_error=False)

    def show_error(self, text: str) -> None:
        self.latest = Notification(text, is_error=True)

    def clear_latest(self) -> None:
        self.latest = None

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show an InputError or OSError as a notification instead of propagating it."""
        try:
            yield
        except InputError as error:
            self.show_error(format_as_options(str(error)))
        except OSError as error:
            self.show_error(format_os_error(error))
