"""Progress and messages on standard error, shared by the command and the Python API."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vptz.core.progress import ProgressCallback
from vptz.core.scenario import ScenarioCollection, SourceSpec
from vptz.core.text_format import sanitize_text

if TYPE_CHECKING:
    from vptz.core.evaluation.scheduler import SweepResult

LOG_INTERVAL = 5.0  # seconds
MAX_PRINTED_FAILURES = 10


@contextmanager
def show_progress(plain: bool = False) -> Iterator[ProgressCallback]:
    """Show a progress bar on a terminal; or periodic lines in a log, or if `plain`."""
    if plain or not sys.stderr.isatty():
        yield _create_line_reporter()
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=1, visible=False)

        def update_bar(description: str, fraction: float) -> None:
            if fraction < bar.tasks[0].completed:  # a new stage needs a new time estimate
                bar.reset(task)
            bar.update(task, description=description, completed=fraction, visible=True)

        yield update_bar


def _create_line_reporter() -> ProgressCallback:
    last_print_time = time.monotonic()

    def print_line(description: str, fraction: float) -> None:
        nonlocal last_print_time
        if time.monotonic() - last_print_time >= LOG_INTERVAL:
            last_print_time = time.monotonic()
            print(f"{description}: {fraction:.0%}", file=sys.stderr)

    return print_line


def open_with_progress(source_spec: SourceSpec) -> ScenarioCollection:
    """Open a source. Generating a built-in scenario on first use can take minutes."""
    from vptz.core.datasets.loader import open_scenarios  # slow to import

    with show_progress() as on_progress:
        return open_scenarios(source_spec, on_progress)


def print_sweep_messages(result: "SweepResult", format_message: Callable[[str], str] = str) -> None:
    """Print a sweep's notes and problems, and the cause of each failed run."""
    failures = {run.run_id: run.failure for run in result.runs if run.failure}
    tracebacks = dict.fromkeys(filter(None, (failure.traceback for failure in failures.values())))
    for traceback in list(tracebacks)[:MAX_PRINTED_FAILURES]:
        print(traceback, file=sys.stderr)
    lines = [f"{run_id} failed: {failure.message}" for run_id, failure in failures.items()]
    if omitted_count := len(lines[MAX_PRINTED_FAILURES:]):
        lines[MAX_PRINTED_FAILURES:] = [f"{omitted_count} more failed; summary.csv has each error"]
    for line in (*result.notes, *result.problems, *lines):
        print(f"vptz: {sanitize_text(format_message(line))}", file=sys.stderr)
