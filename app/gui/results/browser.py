"""Load, sort, filter and replay a result directory. No code named by a result is executed."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from vptz.app.gui.model.debug_controller import DebugController
from vptz.app.gui.model.jobs import BackgroundJob
from vptz.core.datasets.loader import BUILT_IN_SOURCES
from vptz.core.datasets.scenario_toml import FILE_NAME
from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.metrics import Metric
from vptz.core.results.custom_values import (
    collect_custom_metrics,
    load_custom_values,
    merge_custom_values,
)
from vptz.core.results.record import RunRecord
from vptz.core.results.replay import reopen_moved_run, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.results.store import ResultStore, is_result_directory
from vptz.core.results.tables import build_summary_row
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.video.frame_files import get_natural_sort_key

ResultRow = dict[str, Any]  # the columns of summary.csv
RESULT_ENTRY_NAMES = "summary.csv", "report.html", "runs", "run.json", "steps.csv"
SEARCH_COLUMNS = (
    "run",
    "scenario",
    "sequence",
    "tracker",
    "controller",
    "status",
    "attributes",
    "note",
    "unranked_reason",
)


def locate_results(path: Path) -> tuple[Path | None, Path | None]:
    """Return the result directory and the run directory that `path` denotes; each may be None."""
    if path.name in RESULT_ENTRY_NAMES and path.exists() and not is_result_directory(path):
        path = path.parent
    elif (path / FILE_NAME).exists():
        return None, None  # a scenario; open its summary.csv to get the results
    if (path / "run.json").is_file():
        return path.parents[1] if path.parent.name == "runs" else None, path
    return path if is_result_directory(path) else None, None


class ResultBrowser:
    def __init__(self, debugger: DebugController) -> None:
        self.debugger, self.session = debugger, debugger.session
        self.directory: Path | None = None
        self.rows: dict[Path, ResultRow] = {}  # by run directory
        self.custom_metrics: list[Metric] = []
        self.problems: list[str] = []
        self.unranked_reasons: list[str] = []
        self.visible_runs: list[Path] = []  # filtered and sorted
        self.search = ""
        self.selected_run: Path | None = None
        self.unresolved_run: Path | None = None  # a run whose scenario failed to open
        self._sort_order: list[tuple[str, bool]] = []
        self._sorted_runs: list[tuple[Path, str]] = []
        self._relocated_sources: dict[str, str] = {}  # original source: new source
        self._replay_job: BackgroundJob | None = None

    def open_source(self, source_spec: SourceSpec) -> bool:
        """Return False if `source_spec` is not a result directory or a run."""
        if source_spec.source in BUILT_IN_SOURCES:
            return False
        path = get_absolute_path(source_spec.source)
        directory, run = locate_results(path)
        if run:
            self.replay_run(run)
        if directory:
            self.load_directory(directory, show=not run)
        if directory or run:
            self.session.preferences.add_recent(SourceSpec(str(path)))
            self.session.preferences.save_file()
        return bool(directory or run)

    def load_directory(self, directory: Path, show: bool = True) -> None:
        def load_rows(_: object) -> tuple[dict[Path, ResultRow], list[Metric], list[str]]:
            problems: list[str] = []
            metadata_by_run = ResultStore(directory).load_all_metadata(problems)
            if not metadata_by_run:
                raise InputError(problems[0] if problems else f"{directory} contains no runs")
            values = {run: load_custom_values(run, problems) for run in metadata_by_run}
            metrics = collect_custom_metrics(values.values())
            names = [metric.name for metric in metrics]
            rows = {
                run: build_summary_row(merge_custom_values(metadata, values[run]), names)
                for run, metadata in metadata_by_run.items()
            }
            return rows, metrics, problems

        def apply_result(result: tuple[dict[Path, ResultRow], list[Metric], list[str]]) -> None:
            self.search = self.search if directory == self.directory else ""
            self.directory, (self.rows, self.custom_metrics, self.problems) = directory, result
            reasons = {row["unranked_reason"] for row in self.rows.values()}
            self.unranked_reasons = sorted(filter(None, reasons))
            self.sort_rows(self._sort_order)
            self.session.show_panel("Results")
            if not show:
                self.session.show_panel("View")

        self.session.start_job(f"Reading {directory}", load_rows, apply_result)

    def sort_rows(self, order: list[tuple[str, bool]]) -> None:
        """Sort by (column, is_descending) pairs. Missing values come last in both directions."""
        self._sort_order, runs = order, list(self.rows)
        for column, is_descending in reversed(order):
            keys = {run: _get_sort_key(self.rows[run].get(column)) for run in runs}
            runs_with_value = sorted(
                filter(keys.get, runs), key=keys.__getitem__, reverse=is_descending
            )
            runs = runs_with_value + [run for run in runs if not keys[run]]
        self._sorted_runs = [(run, _get_search_text(self.rows[run])) for run in runs]
        self.set_filter(self.search)

    def set_filter(self, search: str) -> None:
        self.search, terms = search, search.casefold().split()
        self.visible_runs = [
            run for run, text in self._sorted_runs if all(term in text for term in terms)
        ]

    def replay_run(self, run: Path, compare: bool = False, moved_to: Path | None = None) -> None:
        def load_run(_: object) -> tuple[RunRecord, Scenario, Episode]:
            record = load_record(run)
            spec, original_source = record.metadata.spec, record.metadata.spec.source_spec.source
            source = str(moved_to) if moved_to else self._relocated_sources.get(original_source)
            try:
                scenario, episode = reopen_moved_run(spec, source) if source else reopen_run(spec)
            except InputError:
                self.unresolved_run = run
                raise
            if source:
                self._relocated_sources[original_source] = source
            return record, scenario, episode

        def apply_result(result: tuple[RunRecord, Scenario, Episode]) -> None:
            self.debugger.replay_record(*result, compare=compare)
            self.session.show_panel("View")

        if self._replay_job:
            self._replay_job.request_cancel()
        self.selected_run, self.unresolved_run = run, None
        self._replay_job = self.session.start_job(f"Opening {run.name}", load_run, apply_result)

    def replay_next(self, direction: int) -> None:
        index = (
            self.visible_runs.index(self.selected_run) + direction
            if self.selected_run in self.visible_runs
            else 0
        )
        if 0 <= index < len(self.visible_runs):
            self.replay_run(self.visible_runs[index])


def _get_search_text(row: ResultRow) -> str:
    return " ".join(row[column] for column in SEARCH_COLUMNS).casefold()


@lru_cache(maxsize=4096, typed=True)
def _get_sort_key(value: Any) -> tuple:
    """Return () for a missing value. Numbers sort before text such as "measured"."""
    if value is None or value == "":
        return ()
    return (1, get_natural_sort_key(value)) if isinstance(value, str) else (0, value)
